#include "pg/server.h"

#include "values/dropped_objects.h"

#include "pg/after_statement.h"
#include "values/references.h"
#include "pg/catalog_access.h"

namespace streams::values {
namespace {

// The columns of streams_catalog.dropped_object.
enum DroppedColumn : AttrNumber { kDropId = 1, kCatalogId, kObjectId, kSchemaName, kObjectName };

struct Drop {
  Oid catalog;
  Oid object;
  ObjectName name;
};

// Those of the present statement. The work that is waiting for its end owns them.
std::weak_ptr<std::vector<Drop>> statement_drops;

Datum attribute_of(Relation table, HeapTuple row, AttrNumber number) {
  bool is_null = false;
  return heap_getattr(row, number, RelationGetDescr(table), &is_null);
}

// Visits the catalog's rows that have the key, oldest first. Only the systable functions may scan during decoding.
template <typename Visit>
void for_each_drop(Oid catalog, const char* index_name, ScanKeyData key, Visit&& visit) {
  Relation table = pg::open_own_table("dropped_object", AccessShareLock);
  if (table == nullptr) return;
  const Oid index = get_relname_relid(index_name, RelationGetNamespace(table));
  SysScanDesc scan = systable_beginscan(table, index, OidIsValid(index), nullptr, 1, &key);
  while (HeapTuple row = systable_getnext(scan)) {
    if (DatumGetObjectId(attribute_of(table, row, kCatalogId)) != catalog) continue;
    Drop drop{catalog, DatumGetObjectId(attribute_of(table, row, kObjectId)), {}};
    drop.name.schema = *DatumGetName(attribute_of(table, row, kSchemaName));
    drop.name.name = *DatumGetName(attribute_of(table, row, kObjectName));
    visit(drop);
  }
  systable_endscan(scan);
  table_close(table, AccessShareLock);
}

void record_drops(const std::vector<Drop>& drops) {
  if (!pg::has_own_table("dropped_object")) return;
  pg::with_catalog_rights([&] {
    std::set<Oid> catalogs;
    for (const Oid type : pg::query_column<Oid>("SELECT streams_catalog.stored_reference_types()")) {
      const auto kind = std::ranges::find(reference_types(), type, &ReferenceType::type);
      if (kind != reference_types().end()) catalogs.insert(kind->catalog);
    }
    for (const Drop& drop : drops) {
      // A subtransaction may have brought it back.
      if (!catalogs.contains(drop.catalog) || pg::call([&] { return name_of(drop.catalog, drop.object); })) continue;
      pg::execute("SELECT streams_catalog.note_dropped_object($1, $2, $3, $4)", drop.catalog, drop.object,
                  NameStr(drop.name.schema), NameStr(drop.name.name));
    }
  });
}

}  // namespace

void note_dropped_object(ObjectAccessType access, Oid catalog, Oid object, int column, void* /*argument*/) {
  if (access != OAT_DROP || column != 0 || IsBinaryUpgrade ||
      std::ranges::count(reference_types(), catalog, &ReferenceType::catalog) == 0) {
    return;
  }
  const std::optional<ObjectName> name = name_of(catalog, object);
  // Temporary objects, TOAST tables, and the transient table of a rewrite.
  if (!name || IsReservedName(NameStr(name->schema)) || std::string_view(NameStr(name->name)).starts_with("pg_temp_")) {
    return;
  }
  pg::entry([&] {
    std::shared_ptr<std::vector<Drop>> drops = statement_drops.lock();
    if (!drops) {
      statement_drops = drops = std::make_shared<std::vector<Drop>>();
      pg::after_statement([drops] { record_drops(*drops); });
    }
    drops->push_back({catalog, object, *name});
  });
}

ObjectName name_in(Relation catalog, HeapTuple row) {
  ObjectName name;
  name.name = *DatumGetName(attribute_of(catalog, row, get_object_attnum_name(RelationGetRelid(catalog))));
  if (const AttrNumber number = get_object_attnum_namespace(RelationGetRelid(catalog)); number != InvalidAttrNumber) {
    const char* schema = get_namespace_name(DatumGetObjectId(attribute_of(catalog, row, number)));
    if (schema != nullptr) namestrcpy(&name.schema, schema);
  }
  return name;
}

std::optional<ObjectName> name_of(Oid catalog, Oid object) {
  Relation table = table_open(catalog, AccessShareLock);
  HeapTuple row = get_catalog_object_by_oid(table, get_object_attnum_oid(catalog), object);
  const std::optional<ObjectName> name = row != nullptr ? std::optional(name_in(table, row)) : std::nullopt;
  table_close(table, AccessShareLock);
  return name;
}

std::optional<ObjectName> name_of_dropped(Oid catalog, Oid object) {
  ScanKeyData key;
  ScanKeyInit(&key, kObjectId, BTEqualStrategyNumber, F_OIDEQ, ObjectIdGetDatum(object));
  std::optional<ObjectName> name;
  for_each_drop(catalog, "dropped_object_by_id", key, [&](const Drop& drop) { name = drop.name; });
  return name;
}

List* dropped_objects_named(Oid catalog, const ObjectName& name) {
  ScanKeyData key;
  ScanKeyInit(&key, kObjectName, BTEqualStrategyNumber, F_NAMEEQ, NameGetDatum(&name.name));
  List* objects = NIL;
  for_each_drop(catalog, "dropped_object_by_name", key, [&](const Drop& drop) {
    if (drop.name == name) objects = lcons_oid(drop.object, objects);
  });
  return objects;
}

}  // namespace streams::values
