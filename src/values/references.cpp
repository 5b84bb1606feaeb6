#include "pg/server.h"

#include "values/references.h"

#include "values/dropped_objects.h"

extern "C" {
#include "catalog/pg_collation.h"
#include "catalog/pg_operator.h"
#include "catalog/pg_ts_config.h"
#include "catalog/pg_ts_dict.h"
}

namespace streams::values {
namespace {

constexpr auto kReferenceTypes = std::to_array<ReferenceType>({
    {REGCLASSOID, regclassin, regclassout, RelationRelationId, ClassNameNspIndexId},
    {REGTYPEOID, regtypein, regtypeout, TypeRelationId, TypeNameNspIndexId},
    {REGPROCOID, regprocin, regprocout, ProcedureRelationId, ProcedureNameArgsNspIndexId, REGPROCEDUREOID},
    {REGPROCEDUREOID, regprocedurein, regprocedureout, ProcedureRelationId, ProcedureNameArgsNspIndexId},
    {REGOPEROID, regoperin, regoperout, OperatorRelationId, OperatorNameNspIndexId, REGOPERATOROID},
    {REGOPERATOROID, regoperatorin, regoperatorout, OperatorRelationId, OperatorNameNspIndexId},
    {REGCOLLATIONOID, regcollationin, regcollationout, CollationRelationId, CollationNameEncNspIndexId},
    {REGCONFIGOID, regconfigin, regconfigout, TSConfigRelationId, TSConfigNameNspIndexId},
    {REGDICTIONARYOID, regdictionaryin, regdictionaryout, TSDictionaryRelationId, TSDictionaryNameNspIndexId},
    {REGNAMESPACEOID, regnamespacein, regnamespaceout, NamespaceRelationId, NamespaceNameIndexId},
    {REGROLEOID, regrolein, regroleout, AuthIdRelationId, AuthIdRolnameIndexId},
});

const ReferenceType& reference_type(Oid type) {
  return *std::ranges::find(kReferenceTypes, type, &ReferenceType::type);
}

bool exists(const ReferenceType& kind, Oid object) {
  return SearchSysCacheExists1(get_object_catcache_oid(kind.catalog), ObjectIdGetDatum(object));
}

char* own_text(const ReferenceType& kind, Oid object) {
  return DatumGetCString(DirectFunctionCall1(kind.output, ObjectIdGetDatum(object)));
}

// Not through the type's input, which would ask for rights to the schema and fail for an overloaded name.
List* objects_named(const ReferenceType& kind, const ObjectName& name) {
  ScanKeyData key;
  ScanKeyInit(&key, get_object_attnum_name(kind.catalog), BTEqualStrategyNumber, F_NAMEEQ, NameGetDatum(&name.name));
  Relation catalog = table_open(kind.catalog, AccessShareLock);
  SysScanDesc scan = systable_beginscan(catalog, kind.name_index, true, nullptr, 1, &key);
  List* objects = NIL;
  while (HeapTuple row = systable_getnext(scan)) {
    if (name_in(catalog, row) != name) continue;
    bool is_null = false;
    objects = lappend_oid(objects,
                          heap_getattr(row, get_object_attnum_oid(kind.catalog), RelationGetDescr(catalog), &is_null));
  }
  systable_endscan(scan);
  table_close(catalog, AccessShareLock);
  return objects;
}

char* write_dangling(const ReferenceType& kind, Oid object) {
  const std::optional<ObjectName> name = name_of_dropped(kind.catalog, object);
  if (!name) return psprintf("%u unknown", object);
  const List* namesakes = dropped_objects_named(kind.catalog, *name);
  int age = 0;
  while (age < list_length(namesakes) && list_nth_oid(namesakes, age) != object) ++age;
  const char* schema = NameStr(name->schema);
  return psprintf("%u %s %d %s", object, objects_named(kind, *name) == NIL ? "dropped" : "replaced", age,
                  quote_qualified_identifier(schema[0] != '\0' ? schema : nullptr, NameStr(name->name)));
}

// The object here that corresponds to one which the source has dropped. If DDL is not replicated, it may still exist.
Oid counterpart_of(const ReferenceType& kind, const char* fate) {
  std::array<char, sizeof "replaced"> word{};
  int age = 0;
  int name_start = 0;
  List* parts = NIL;
  // NOLINTNEXTLINE(cert-err34-c): an age that is out of range finds nothing
  if (sscanf(fate, "%8s %d %n", word.data(), &age, &name_start) != 2 ||
      !SplitIdentifierString(pstrdup(fate + name_start), '.', &parts) || parts == NIL) {
    return InvalidOid;
  }
  ObjectName name;
  if (list_length(parts) > 1) namestrcpy(&name.schema, static_cast<const char*>(linitial(parts)));
  namestrcpy(&name.name, static_cast<const char*>(llast(parts)));
  const List* dropped = dropped_objects_named(kind.catalog, name);
  if (age >= 0 && age < list_length(dropped) && !exists(kind, list_nth_oid(dropped, age))) {
    return list_nth_oid(dropped, age);
  }
  const List* present = age == 0 && std::strcmp(word.data(), "dropped") == 0 ? objects_named(kind, name) : NIL;
  return list_length(present) == 1 ? linitial_oid(present) : InvalidOid;
}

Oid read_dangling(const ReferenceType& kind, Oid object, const char* fate) {
  if (const Oid counterpart = counterpart_of(kind, fate); OidIsValid(counterpart)) return counterpart;
  if (!exists(kind, object)) return object;
  ereport(ERROR, errcode(ERRCODE_UNDEFINED_OBJECT),
          errmsg("%s value %u names nothing at the source, but would name %s here", format_type_be(kind.type), object,
                 own_text(kind, object)),
          errhint("Change or delete that row at the source, and call streams_adm.resync_table for its table."));
  pg_unreachable();
}

}  // namespace

std::span<const ReferenceType> reference_types() { return kReferenceTypes; }

bool is_reference(Oid type) { return std::ranges::count(kReferenceTypes, type, &ReferenceType::type) > 0; }

char* write_reference(Oid object, Oid type) {
  const ReferenceType& kind = reference_type(type);
  if (!OidIsValid(object)) return own_text(kind, object);
  if (!exists(kind, object)) return write_dangling(kind, object);
  const std::optional<ObjectName> name = OidIsValid(kind.fuller_type) ? name_of(kind.catalog, object) : std::nullopt;
  const bool is_overloaded = name && list_length(objects_named(kind, *name)) > 1;
  return own_text(is_overloaded ? reference_type(kind.fuller_type) : kind, object);
}

Oid read_reference(char* text, Oid type) {
  const ReferenceType& kind = reference_type(type);
  const std::string_view whole(text);
  Oid object = InvalidOid;
  const auto [rest, error] = std::from_chars(whole.begin(), whole.end(), object);
  if (error == std::errc() && *rest == ' ') return read_dangling(kind, object, rest + 1);
  const bool has_arguments = OidIsValid(kind.fuller_type) && whole.ends_with(')');
  return DatumGetObjectId(
      DirectFunctionCall1((has_arguments ? reference_type(kind.fuller_type) : kind).input, CStringGetDatum(text)));
}

}  // namespace streams::values
