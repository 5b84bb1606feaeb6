// A trigger's row goes by its table and name, since a dump and pg_upgrade give it another OID. A restore loads the rows
// before it creates the triggers, so creating a trigger never removes one.
#include "pg/server.h"

#include "ddl/trigger_origins.h"

#include "ddl/queries.h"
#include "ddl/replay_scope.h"
#include "ddl/subject.h"
#include "pg/after_statement.h"
#include "table_code/fire_once.h"

extern "C" {
#include "catalog/pg_event_trigger.h"
}

namespace streams::ddl {
namespace {

struct Identity {
  // None for an event trigger.
  Oid table = InvalidOid;
  std::string name;

  bool operator==(const Identity&) const = default;
};

// Empty if it is gone, or can have no row: an internal trigger, a partition's clone, or one on a temporary table.
std::optional<Identity> identity_of(const ObjectAddress& trigger) {
  Oid table = InvalidOid;
  const char* name = pg::call([&]() -> const char* {
    Relation catalog = table_open(trigger.classId, AccessShareLock);
    HeapTuple row = get_catalog_object_by_oid(catalog, get_object_attnum_oid(trigger.classId), trigger.objectId);
    table_close(catalog, AccessShareLock);
    if (row == nullptr) return nullptr;
    if (trigger.classId == EventTriggerRelationId) {
      return NameStr(reinterpret_cast<Form_pg_event_trigger>(GETSTRUCT(row))->evtname);
    }
    const auto* entry = reinterpret_cast<Form_pg_trigger>(GETSTRUCT(row));
    table = entry->tgrelid;
    const bool has_no_row = entry->tgisinternal || OidIsValid(entry->tgparentid) ||
                            get_rel_persistence(table) == RELPERSISTENCE_TEMP ||
                            get_rel_namespace(table) == get_namespace_oid("streams_catalog", true);
    return has_no_row ? nullptr : NameStr(entry->tgname);
  });
  return name != nullptr ? std::optional(Identity{table, name}) : std::nullopt;
}

void note_created(const ObjectAddress& trigger, bool is_received) {
  const std::optional<Identity> identity = identity_of(trigger);
  if (!identity || !table_code::has_properties()) return;
  const ObjectAddress judged =
      OidIsValid(identity->table) ? ObjectAddress{RelationRelationId, identity->table, 0} : trigger;
  if (!is_received && !(queries::has_captures() &&
                        queries::is_ddl_captured(subject_at(*pg::call([&] { return place_of_address(judged); }))))) {
    return;
  }
  queries::note_trigger_origin(identity->table, identity->name, is_received);
  if (table_code::ApplyScope* scope = table_code::ApplyScope::current()) scope->answers.clear();
}

void note_changed(const ObjectAddress& trigger, const Identity& before) {
  const std::optional<Identity> now = identity_of(trigger);
  if (now == before || !table_code::has_properties()) return;
  queries::follow_trigger(before.table, before.name, now ? std::optional(now->name) : std::nullopt);
}

// What this database's own event triggers create during a replay is not the source's.
bool is_receiving() {
  const table_code::ApplyScope* scope = table_code::ApplyScope::current();
  return (ReplayScope::is_open() || (scope != nullptr && scope->is_set_up)) && !table_code::is_firing();
}

}  // namespace

void follow_triggers(ObjectAccessType access, Oid catalog, Oid object, int /*column*/, void* /*argument*/) {
  if ((catalog != TriggerRelationId && catalog != EventTriggerRelationId) || IsBinaryUpgrade) return;
  pg::entry([&] {
    const ObjectAddress trigger{catalog, object, 0};
    if (access == OAT_POST_CREATE) {
      pg::after_statement([trigger, is_received = is_receiving()] { note_created(trigger, is_received); });
    } else if (const std::optional<Identity> before = identity_of(trigger)) {
      // The catalog does not show the change yet.
      pg::after_statement([trigger, before] { note_changed(trigger, *before); });
    }
  });
}

}  // namespace streams::ddl
