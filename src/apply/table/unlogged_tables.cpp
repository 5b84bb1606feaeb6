#include "pg/server.h"

#include "apply/table/unlogged_tables.h"

#include "pg/commands.h"
#include "apply/queries.h"

namespace streams::apply {
namespace {

bool makes_table_unlogged(Node* node) {
  return IsA(node, AlterTableStmt) &&
         std::ranges::any_of(pg::items<AlterTableCmd>(castNode(AlterTableStmt, node)->cmds),
                             [](const AlterTableCmd* step) { return step->subtype == AT_SetUnLogged; });
}

void check_may_be_unlogged(AlterTableStmt* statement) {
  if (!OidIsValid(pg::call([] { return get_extension_oid("pg_streams", true); }))) return;
  // This checks that the user owns the table.
  const Oid table = pg::call([&] { return AlterTableLookupRelation(statement, AccessExclusiveLock); });
  pg::call([] { PushActiveSnapshot(GetTransactionSnapshot()); });
  queries::check_may_be_unlogged(table);
  pg::call([] { PopActiveSnapshot(); });
}

}  // namespace

void refuse_set_unlogged(const pg::UtilityCall& utility) {
  // A source's own SET UNLOGGED passes: it sends no more rows of that table.
  if (makes_table_unlogged(utility.command()) && SessionReplicationRole != SESSION_REPLICATION_ROLE_REPLICA &&
      !XactReadOnly) {
    pg::entry([&] { check_may_be_unlogged(castNode(AlterTableStmt, utility.command())); });
  }
  utility.proceed();
}

}  // namespace streams::apply
