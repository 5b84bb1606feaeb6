#pragma once

#include "apply/open_tables.h"
#include "core/lcr.h"

namespace streams::apply {

// Gathers the tables of a source's TRUNCATE, and empties them in one command, as foreign keys among them require.
class Truncation {
 public:
  bool is_empty() const { return requests_.empty(); }
  bool can_take(const core::Change& change) const { return is_empty() || change.command == command_; }

  void add(const core::Change& change, std::span<const core::TableName> names);

  // No table may be open in `tables`.
  void run(OpenTables& tables, Oid user);

 private:
  struct Request {
    const core::Table* source;
    std::vector<core::TableName> names;
  };

  core::Command command_ = core::Command::Truncate;
  std::vector<Request> requests_;
};

}  // namespace streams::apply
