#include "pg/server.h"

#include "apply/transaction/ddl_run.h"

#include "apply/table/open_tables.h"
#include "ddl/replay_scope.h"

namespace streams::apply {

bool DdlRun::can_take(const format::Change& change) const {
  return change.command == format::Command::Ddl && ddl::Statement(change).can_join(statements_.back());
}

bool DdlRun::add(const format::Change& change, Scn commit_scn) {
  commit_scn_ = commit_scn;
  return statements_.emplace_back(change).record.is_part_of_drop;
}

void DdlRun::run(const ApplyContext& context) {
  const std::vector<ddl::Statement> statements = std::exchange(statements_, {});
  const ddl::ReplayScope replay;
  refresh_snapshot();
  ddl::execute(statements, context.user);
  for (const ddl::Statement& statement : statements) {
    ddl::update_instantiations(statement, context.source_database, commit_scn_);
  }
  refresh_snapshot();
}

}  // namespace streams::apply
