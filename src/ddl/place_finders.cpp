#include "pg/server.h"

#include "ddl/place_finders.h"

namespace streams::ddl {
namespace {

bool is_local_type(ObjectType type) {
  constexpr std::array kLocal{OBJECT_ROLE,           OBJECT_TABLESPACE,   OBJECT_PARAMETER_ACL,
                              OBJECT_PUBLICATION,    OBJECT_SUBSCRIPTION, OBJECT_FDW,
                              OBJECT_FOREIGN_SERVER, OBJECT_USER_MAPPING, OBJECT_LARGEOBJECT};
  return std::ranges::count(kLocal, type) > 0;
}

bool is_relation_type(ObjectType type) {
  constexpr std::array kRelations{OBJECT_TABLE,   OBJECT_INDEX,    OBJECT_VIEW,
                                  OBJECT_MATVIEW, OBJECT_SEQUENCE, OBJECT_FOREIGN_TABLE};
  return std::ranges::count(kRelations, type) > 0;
}

bool is_part_of_table(ObjectType type) {
  constexpr std::array kParts{OBJECT_COLUMN, OBJECT_TABCONSTRAINT, OBJECT_TRIGGER, OBJECT_RULE, OBJECT_POLICY};
  return std::ranges::count(kParts, type) > 0;
}

Oid base_table_of(Oid relation) {
  Oid table = relation;
  int32 column = 0;
  switch (get_rel_relkind(relation)) {
    case RELKIND_INDEX:
    case RELKIND_PARTITIONED_INDEX:
      return IndexGetRelation(relation, true);
    case RELKIND_COMPOSITE_TYPE:
      return InvalidOid;
    case RELKIND_SEQUENCE:
      if (!sequenceIsOwned(relation, DEPENDENCY_AUTO, &table, &column)) {
        sequenceIsOwned(relation, DEPENDENCY_INTERNAL, &table, &column);
      }
      return table;
    default:
      return relation;
  }
}

const char* name_of(const ObjectAddress& address) {
  const int cache = get_object_catcache_oid(address.classId);
  const AttrNumber attribute = get_object_attnum_name(address.classId);
  HeapTuple row = cache >= 0 && attribute > 0 ? SearchSysCacheCopy1(cache, address.objectId) : nullptr;
  bool is_null = true;
  return row != nullptr ? DatumGetCString(SysCacheGetAttr(cache, row, attribute, &is_null)) : "";
}

Oid schema_of_extension(Oid extension) {
  Relation catalog = table_open(ExtensionRelationId, AccessShareLock);
  HeapTuple row = get_catalog_object_by_oid(catalog, Anum_pg_extension_oid, extension);
  table_close(catalog, AccessShareLock);
  return row != nullptr ? reinterpret_cast<Form_pg_extension>(GETSTRUCT(row))->extnamespace : InvalidOid;
}

}  // namespace

Place* new_place(Oid schema, const char* name) {
  auto* place = static_cast<Place*>(palloc0(sizeof(Place)));
  place->schema = schema;
  place->name = name != nullptr ? name : "";
  return place;
}

Place* local_place() {
  Place* place = new_place(InvalidOid, nullptr);
  place->is_local = true;
  return place;
}

Place* database_place(const char* name) {
  if (name == nullptr || get_database_oid(name, true) != MyDatabaseId) return local_place();
  Place* place = new_place(InvalidOid, nullptr);
  place->address = {DatabaseRelationId, MyDatabaseId, 0};
  return place;
}

Place* place_of_relation(Oid relation) {
  const char* name = get_rel_name(relation);
  if (name == nullptr) return nullptr;
  Place* place = new_place(get_rel_namespace(relation), name);
  place->address = {RelationRelationId, relation, 0};
  place->table = base_table_of(relation);
  return place;
}

Place* place_of_address(const ObjectAddress& address) {
  if (address.classId == RelationRelationId) return place_of_relation(address.objectId);
  Place* place = nullptr;
  if (address.classId == NamespaceRelationId) {
    place = new_place(address.objectId, nullptr);
  } else if (address.classId == ExtensionRelationId) {
    const Oid schema = schema_of_extension(address.objectId);
    place = new_place(schema == PG_CATALOG_NAMESPACE ? InvalidOid : schema, get_extension_name(address.objectId));
  } else {
    place = new_place(get_object_namespace(&address), name_of(address));
  }
  if (address.classId == StatisticExtRelationId) place->table = StatisticsGetRelation(address.objectId, true);
  place->address = address;
  return place;
}

Place* existing_relation(const RangeVar* name) { return place_of_relation(RangeVarGetRelid(name, NoLock, true)); }

Place* part_of_table(const RangeVar* table, const char* name) {
  Place* place = existing_relation(table);
  if (place != nullptr) place->name = name != nullptr ? name : "";
  return place;
}

Place* existing_object(ObjectType type, void* name) {
  if (is_local_type(type)) return local_place();
  if (type == OBJECT_DATABASE) return database_place(strVal(name));
  if (IsA(name, RangeVar)) return existing_relation(pg::as<RangeVar>(name));
  List* parts = IsA(name, List) ? pg::as<List>(name) : NIL;
  if (is_relation_type(type)) return existing_relation(makeRangeVarFromNameList(parts));
  if (is_part_of_table(type)) {
    if (list_length(parts) < 2) return nullptr;
    List* table = list_truncate(list_copy(parts), list_length(parts) - 1);
    return part_of_table(makeRangeVarFromNameList(table), strVal(llast(parts)));
  }
  if ((type == OBJECT_TYPE || type == OBJECT_DOMAIN) && parts != NIL) name = makeTypeNameFromNameList(parts);
  Relation none = nullptr;
  const ObjectAddress address = get_object_address(type, pg::as<Node>(name), &none, AccessShareLock, true);
  if (!OidIsValid(address.objectId)) return nullptr;
  Place* place = place_of_address(address);
  // The statement takes a stronger lock, and two sessions that both held this one would deadlock.
  UnlockDatabaseObject(address.classId, address.objectId, 0, AccessShareLock);
  return place;
}

Place* new_relation(const RangeVar* name, bool if_not_exists) {
  if (name->relpersistence == RELPERSISTENCE_TEMP) return local_place();
  Place* place = new_place(RangeVarGetCreationNamespace(name), name->relname);
  place->is_new_relation = true;
  return if_not_exists && OidIsValid(get_relname_relid(name->relname, place->schema)) ? nullptr : place;
}

Place* new_object(List* name) {
  char* last = nullptr;
  const Oid schema = QualifiedNameGetCreationNamespace(name, &last);
  return new_place(schema, last);
}

}  // namespace streams::ddl
