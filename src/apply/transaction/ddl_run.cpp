#include "pg/server.h"

#include "apply/transaction/ddl_run.h"

#include "apply/table/open_tables.h"
#include "apply/member/members_ddl.h"
#include "apply/member/queries.h"
#include "pg/catalog_access.h"

namespace streams::apply {

bool DdlRun::can_take(const format::Change& change) const {
  return change.command == format::Command::Ddl && ddl::Statement(change).can_join(statements_.back());
}

bool DdlRun::add(const format::Change& change, const format::Transaction& transaction) {
  transaction_ = transaction;
  return statements_.emplace_back(change).record.is_part_of_drop;
}

void DdlRun::run(const ApplyContext& context, Writer* writer) {
  const std::vector<ddl::Statement> statements = std::exchange(statements_, {});
  refresh_snapshot();
  std::optional<member::MembersDdl> members;
  if (context.members > 0) members.emplace(context.source_database, transaction_);
  if (writer != nullptr) writer->execute(statements);
  if (members) pg::with_catalog_rights([&] { member::queries::tell_of_ddl(context.source_database, transaction_); });
  for (const ddl::Statement& statement : statements) {
    ddl::update_instantiations(statement, context.instantiation_key, transaction_.commit_scn);
  }
  refresh_snapshot();
}

}  // namespace streams::apply
