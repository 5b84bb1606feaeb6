#include "pg/server.h"

#include "ddl/effects.h"

#include "ddl/queries.h"
#include "ddl/chosen_names.h"
#include "pg/identity.h"

namespace streams::ddl {
namespace {

Effects* current = nullptr;

// The table whose rows the relation identifies, if it is such an index.
Oid table_keyed_by(Oid index) {
  return pg::call([&] {
    HeapTuple row = SearchSysCacheCopy1(INDEXRELID, ObjectIdGetDatum(index));
    const auto* entry = row != nullptr ? reinterpret_cast<Form_pg_index>(GETSTRUCT(row)) : nullptr;
    return entry != nullptr && (entry->indisprimary || entry->indisreplident) ? entry->indrelid : InvalidOid;
  });
}

// It is a statement like any other, so it travels if the table's DDL does.
void set_identity(Oid table, const std::string& identity) {
  const ObjectAddress address{RelationRelationId, table, 0};
  const std::string name = pg::call([&] { return getObjectIdentity(&address, false); });
  const std::string statement = cat("ALTER TABLE ", name, " REPLICA IDENTITY ", identity);
  const auto* entry = pg::call(
      [&] { return reinterpret_cast<Form_pg_class>(GETSTRUCT(SearchSysCacheCopy1(RELOID, ObjectIdGetDatum(table)))); });
  const bool had_none = entry->relreplident == REPLICA_IDENTITY_NOTHING;
  pg::run_as(superuser() ? GetUserId() : entry->relowner, [&] {
    pg::call([&] {
      SPI_connect();
      SPI_execute(statement.c_str(), false, 0);
      SPI_finish();
    });
  });
  if (identity == "FULL") queries::set_keyless(table, true);
  if (identity == "FULL" || had_none) {
    pg::report(NOTICE, cat("table ", name, " is captured, so its replica identity is now ", identity));
  }
}

void keep_keyed(Oid table) {
  const std::optional<Subject> subject = subject_of_relation(table);
  if (!subject || subject->relation_kind != RELKIND_RELATION || !queries::are_rows_captured(*subject)) return;
  if (pg::call([&] { return get_rel_persistence(table); }) == RELPERSISTENCE_UNLOGGED) {
    return pg::report(WARNING, cat("the rows of table ", subject->object, " are not captured: it is unlogged"),
                      "Run ALTER TABLE ... SET LOGGED, or exclude it with a negative rule.");
  }
  const std::string identity = queries::needed_identity(table);
  if (!identity.empty()) set_identity(table, identity);
}

}  // namespace

Effects::Effects() : outer_(std::exchange(current, this)) {}

Effects::~Effects() { current = outer_; }

void Effects::on_object_access(ObjectAccessType access, Oid catalog, Oid object, int column, void* argument) {
  if (access == OAT_POST_CREATE && column == 0) {
    const bool is_internal = pg::as<ObjectAccessPostCreate>(argument)->is_internal;
    pg::entry([&] { ChosenNames::note(catalog, object, is_internal); });
  }
  if (current == nullptr) return;
  pg::entry([&] {
    if (access == OAT_POST_CREATE && catalog == RelationRelationId && column == 0) current->created_.push_back(object);
    if (access == OAT_DROP)
      current->note_drop({catalog, object, column}, pg::as<ObjectAccessDrop>(argument)->dropflags);
  });
}

void Effects::note_drop(const ObjectAddress& address, int flags) {
  const bool is_relation = address.classId == RelationRelationId;
  if (is_relation) tables_to_check_.insert(table_keyed_by(address.objectId));
  if ((flags & PERFORM_DELETION_INTERNAL) != 0) return;
  const bool is_table =
      is_relation && pg::call([&] { return get_rel_persistence(address.objectId); }) != RELPERSISTENCE_TEMP;
  has_dropped_names_ = has_dropped_names_ || is_table || address.classId == NamespaceRelationId;
  if (!watches_drops_ || !(is_table || address.classId == ProcedureRelationId)) return;
  dropped_.push_back(subject_at(*pg::call([&] { return place_of_address(address); })));
}

void Effects::add_moved_table(Oid table) {
  const List* tables = pg::call([&] { return find_all_inheritors(table, NoLock, nullptr); });
  for (int i = 0; i < list_length(tables); ++i) tables_to_check_.insert(list_nth_oid(tables, i));
}

void Effects::finish() {
  for (const Oid relation : std::exchange(created_, {})) tables_to_check_.insert({relation, table_keyed_by(relation)});
  for (const Oid table : std::exchange(tables_to_check_, {})) keep_keyed(table);
  if (has_dropped_names_) queries::forget_dropped_tables();
}

void note_chosen_identity(Oid table) { queries::set_keyless(table, false); }

}  // namespace streams::ddl
