#pragma once

#include "ddl/effects.h"
#include "ddl/new_values.h"

namespace streams::ddl {

// One statement at the source, from just before it runs until just after.
//
// It is logged first, so that it precedes the rows and statements that it causes; its failure takes the log along. It
// is logged last if it commits on its way (CONCURRENTLY), or if what travels depends on its outcome.
class Recording {
 public:
  // `own_text` is the statement's part of `text`.
  Recording(Node* command, const char* text, std::string_view own_text);

  // Whether an extension's script will run at the destinations too.
  bool sends_script() const { return sends_script_; }

  void finish();

 private:
  struct Part {
    Subject subject;
    core::DdlRecord record;
  };

  void add_part(Node* command, std::string_view own_text, const Subject& subject, core::TableName new_name);
  void add_repaired_index(const ReindexStmt& statement);
  void note_identity(Node* command, const Subject& subject);
  void log_parts();
  void log_added_constraints();

  Effects effects_;
  std::vector<Part> parts_;
  bool sends_script_ = false;
  std::optional<NewValues> new_values_;
  // A table that is detached concurrently, and its constraints before that.
  Oid detached_ = InvalidOid;
  std::string old_constraints_;
};

}  // namespace streams::ddl
