#include "pg/server.h"

#include "apply/table/unlogged_tables.h"

#include "pg/catalog_access.h"
#include "pg/commands.h"

namespace streams::apply {
namespace {

ProcessUtility_hook_type next_utility_hook = nullptr;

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
  with_catalog_rights([&] {
    // It is missing until the extension has been updated.
    if (!pg::query_value<bool>("SELECT to_regproc('streams_catalog.check_may_be_unlogged') IS NOT NULL")) return;
    pg::execute("SELECT streams_catalog.check_may_be_unlogged($1)", table);
  });
  pg::call([] { PopActiveSnapshot(); });
}

void guard_persistence(PlannedStmt* statement, const char* text, bool is_read_only, ProcessUtilityContext context,
                       ParamListInfo parameters, QueryEnvironment* environment, DestReceiver* receiver,
                       QueryCompletion* completion) {
  // A source's own SET UNLOGGED passes: it sends no more rows of that table.
  if (makes_table_unlogged(statement->utilityStmt) && SessionReplicationRole != SESSION_REPLICATION_ROLE_REPLICA &&
      !XactReadOnly) {
    pg::entry([&] { check_may_be_unlogged(castNode(AlterTableStmt, statement->utilityStmt)); });
  }
  (next_utility_hook != nullptr ? next_utility_hook : standard_ProcessUtility)(
      statement, text, is_read_only, context, parameters, environment, receiver, completion);
}

}  // namespace

void install_unlogged_table_hook() { next_utility_hook = std::exchange(ProcessUtility_hook, guard_persistence); }

}  // namespace streams::apply
