#include "pg/server.h"

#include "apply/transaction/ddl_run.h"

#include "apply/table/open_tables.h"

namespace streams::apply {

bool DdlRun::can_take(const format::Change& change) const {
  return change.command == format::Command::Ddl && ddl::Statement(change).can_join(statements_.back());
}

bool DdlRun::add(const format::Change& change, Scn commit_scn) {
  commit_scn_ = commit_scn;
  return statements_.emplace_back(change).record.is_part_of_drop;
}

void DdlRun::run(const ApplyContext& context, Writer* writer) {
  const std::vector<ddl::Statement> statements = std::exchange(statements_, {});
  refresh_snapshot();
  if (writer != nullptr) writer->execute(statements);
  for (const ddl::Statement& statement : statements) {
    ddl::update_instantiations(statement, context.instantiation_key, commit_scn_);
  }
  refresh_snapshot();
}

}  // namespace streams::apply
