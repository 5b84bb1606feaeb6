// Running another database's statement in this one.
#pragma once

#include "format/ddl_record.h"
#include "pg/guard.h"

namespace streams::ddl {

// A DDL change in this database's encoding. Making one needs a transaction.
struct Statement {
  explicit Statement(const format::Change& change);

  // Whether both may be parts of one DROP. Such objects can depend on each other, so they must go together.
  bool can_join(const Statement& earlier) const;

  format::DdlRecord record;
  std::vector<format::TableName> names;
  bool is_transformed;
};

// The parsed text. Throws unless the statement can do elsewhere what it did at the source.
RawStmt* parse_replayable(const Statement& statement);
// The same, for a cause that the caller has found.
[[noreturn]] void refuse_inexact(const Statement& statement, std::string_view cause);

// Runs one statement, or several that can join, as the source's role if `user` may act as it, and else as `user`.
// What an ordinary role ran is never run as a superuser.
void execute(std::span<const Statement> statements, Oid user);

// Null unless `text` is the very string that execute() is running.
const format::DdlRecord* record_being_executed(const char* text);

// Lets the instantiation SCNs follow a statement that made, renamed or dropped a table or a schema.
void update_instantiations(const Statement& statement, const std::string& source_database, Scn commit_scn);

}  // namespace streams::ddl
