#pragma once

#include "apply/settings/apply_context.h"
#include "ddl/execution.h"
#include "apply/table/writer.h"

namespace streams::apply {

// A DDL statement on its way to being run. The parts of a DROP arrive one by one, and wait here for each other.
class DdlRun {
 public:
  bool is_empty() const { return statements_.empty(); }
  bool can_take(const format::Change& change) const;

  // Returns whether more parts may follow.
  bool add(const format::Change& change, const format::Transaction& transaction);

  // No table may be open. With no writer the statement has run before, and only its instantiation SCNs are set.
  void run(const ApplyContext& context, Writer* writer);

 private:
  std::vector<ddl::Statement> statements_;
  format::Transaction transaction_;
};

}  // namespace streams::apply
