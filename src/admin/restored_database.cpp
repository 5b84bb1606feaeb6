// What lets a copy of a database know that it is one, and a dump be loaded into the catalog.
#include "pg/server.h"

#include "admin/admin_language.h"
#include "pg/function.h"

namespace streams::admin {
namespace {

bool is_loading = false;

bool is_direct_write() {
  return ActivePortal != nullptr && !is_in_admin_call() &&
         (ActivePortal->commandTag == CMDTAG_COPY || ActivePortal->commandTag == CMDTAG_INSERT);
}

void set_replication_role(const char* role) {
  pg::call([&] {
    set_config_option("session_replication_role", role, PGC_SUSET, PGC_S_SESSION, GUC_ACTION_LOCAL, true, 0, false);
  });
}

}  // namespace

STREAMS_FUNCTION(database_home) {
  const Oid extension = pg::call([] { return get_extension_oid("pg_streams", false); });
  return pg::result(fcinfo, cat(GetSystemIdentifier(), "/", MyDatabaseId, "/", extension));
}

STREAMS_FUNCTION(database_place) {
  return pg::result(fcinfo, cat(RecoveryInProgress() ? 0 : GetWALInsertionTimeLine(), ":", DataDir));
}

// A new connection takes a conflicting lock before it reads its database's settings.
STREAMS_FUNCTION(block_connections) {
  pg::call([] { LockSharedObject(DatabaseRelationId, MyDatabaseId, 0, ShareLock); });
  return pg::kVoid;
}

// A dump holds the rows that the catalog's triggers derive, so they must not fire while it is loaded.
STREAMS_FUNCTION(bracket_load) {
  if (TRIGGER_FIRED_BEFORE(reinterpret_cast<const TriggerData*>(fcinfo->context)->tg_event)) {
    is_loading = SessionReplicationRole != SESSION_REPLICATION_ROLE_REPLICA && is_direct_write();
    if (is_loading) set_replication_role("replica");
  } else if (std::exchange(is_loading, false)) {
    set_replication_role("origin");
  }
  return PointerGetDatum(nullptr);
}

}  // namespace streams::admin
