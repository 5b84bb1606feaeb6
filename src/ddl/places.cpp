// Which statements travel, and where each kind names its objects.
#include "pg/server.h"

#include "ddl/place_finders.h"
#include "ddl/repack.h"

namespace streams::ddl {
namespace {

using pg::as;

List* add(List* places, Place* place) { return place != nullptr ? lappend(places, place) : places; }

Place* new_table(const CreateStmt& statement) {
  Place* place = new_relation(statement.relation, statement.if_not_exists);
  if (place != nullptr && statement.partbound != nullptr) {
    place->table = RangeVarGetRelid(as<RangeVar>(linitial(statement.inhRelations)), NoLock, true);
  }
  return place;
}

// A view of anything temporary is temporary too.
Place* new_view(const ViewStmt& statement, const char* text) {
  RawStmt* query = makeNode(RawStmt);
  query->stmt = pg::copy_of(statement.query);
  if (isQueryUsingTempRelation(parse_analyze_fixedparams(query, text, nullptr, 0, nullptr))) return local_place();
  return new_relation(statement.view, false);
}

Place* new_statistics(const CreateStatsStmt& statement) {
  void* table = linitial(statement.relations);
  if (!IsA(table, RangeVar)) return nullptr;
  return part_of_table(as<RangeVar>(table), statement.defnames != NIL ? strVal(llast(statement.defnames)) : nullptr);
}

// It has no OID yet, so its name stands for it.
Place* new_schema(const CreateSchemaStmt& statement) {
  const char* name = statement.schemaname != nullptr ? statement.schemaname : get_rolespec_name(statement.authrole);
  if (statement.if_not_exists && OidIsValid(get_namespace_oid(name, true))) return nullptr;
  Place* place = new_place(InvalidOid, name);
  place->address.classId = NamespaceRelationId;
  return place;
}

Place* new_extension(const CreateExtensionStmt& statement) {
  if (std::string_view(statement.extname) == "pg_streams") return local_place();
  if (OidIsValid(get_extension_oid(statement.extname, true))) return nullptr;
  const List* path = fetch_search_path(false);
  Oid schema = path != NIL ? linitial_oid(path) : InvalidOid;
  for (DefElem* option : pg::items<DefElem>(statement.options)) {
    if (std::string_view(option->defname) == "schema") schema = get_namespace_oid(defGetString(option), true);
  }
  return new_place(schema == PG_CATALOG_NAMESPACE ? InvalidOid : schema, statement.extname);
}

Place* altered_table(const AlterTableStmt& statement) {
  Place* place = existing_relation(statement.relation);
  const auto steps = pg::items<AlterTableCmd>(statement.cmds);
  const bool enables_trigger = place != nullptr && steps.size() == 1 && steps[0]->subtype == AT_EnableAlwaysTrig;
  return enables_trigger && is_work_on_table(place->table, steps[0]->name) ? local_place() : place;
}

Place* renamed(const RenameStmt& statement) {
  if (statement.renameType == OBJECT_DATABASE) return local_place();
  if (statement.relation != nullptr) return existing_relation(statement.relation);
  if (statement.renameType == OBJECT_DOMCONSTRAINT) return existing_object(OBJECT_DOMAIN, statement.object);
  return existing_object(statement.renameType, statement.object != nullptr ? static_cast<void*>(statement.object)
                                                                           : makeString(statement.subname));
}

template <typename Statement>
Place* relation_or_object(const Statement& statement) {
  return statement.relation != nullptr ? existing_relation(statement.relation)
                                       : existing_object(statement.objectType, statement.object);
}

List* objects(ObjectType type, const List* names) {
  List* places = NIL;
  for (Node* name : pg::items<Node>(names)) places = add(places, existing_object(type, name));
  return places;
}

List* add_relations_in(List* places, Oid schema, bool wants_sequences) {
  constexpr std::string_view kTableKinds = "rpvmf";
  ScanKeyData key;
  ScanKeyInit(&key, Anum_pg_class_relnamespace, BTEqualStrategyNumber, F_OIDEQ, ObjectIdGetDatum(schema));
  Relation catalog = table_open(RelationRelationId, AccessShareLock);
  SysScanDesc scan = systable_beginscan(catalog, InvalidOid, false, nullptr, 1, &key);
  while (HeapTuple row = systable_getnext(scan)) {
    const auto* entry = reinterpret_cast<Form_pg_class>(GETSTRUCT(row));
    if (wants_sequences ? entry->relkind == RELKIND_SEQUENCE : std::ranges::count(kTableKinds, entry->relkind) > 0) {
      places = add(places, place_of_relation(entry->oid));
    }
  }
  systable_endscan(scan);
  table_close(catalog, AccessShareLock);
  return places;
}

// The privileges on a built-in object are the whole database's concern, so it counts as being in no schema.
List* with_built_in_as_global(List* places) {
  for (Place* place : pg::items<Place>(places)) {
    if (place->schema == PG_CATALOG_NAMESPACE && place->address.classId != NamespaceRelationId)
      place->schema = place->table = InvalidOid;
  }
  return places;
}

// ALL TABLES IN SCHEMA stands for each of them, since rules may choose only some.
List* granted(const GrantStmt& statement) {
  if (statement.targtype == ACL_TARGET_OBJECT)
    return with_built_in_as_global(objects(statement.objtype, statement.objects));
  List* schemas = objects(OBJECT_SCHEMA, statement.objects);
  if (statement.objtype != OBJECT_TABLE && statement.objtype != OBJECT_SEQUENCE) return schemas;
  List* places = NIL;
  for (const Place* schema : pg::items<Place>(schemas)) {
    places = add_relations_in(places, schema->schema, statement.objtype == OBJECT_SEQUENCE);
  }
  return places;
}

List* defaults_in(const AlterDefaultPrivilegesStmt& statement) {
  for (DefElem* option : pg::items<DefElem>(statement.options)) {
    if (std::string_view(option->defname) == "schemas") return objects(OBJECT_SCHEMA, as<List>(option->arg));
  }
  return add(NIL, new_place(InvalidOid, nullptr));
}

// A DBA makes a database read-only to stop its writers, not a destination's.
Place* set_in(const char* database, const VariableSetStmt& change) {
  const bool stays = change.name != nullptr && pg_strcasecmp(change.name, "default_transaction_read_only") == 0;
  return stays ? local_place() : database_place(database);
}

Place* altered_database(const AlterDatabaseStmt& statement) {
  const auto is_limit = [](const DefElem* option) { return std::string_view(option->defname) == "connection_limit"; };
  return std::ranges::all_of(pg::items<DefElem>(statement.options), is_limit) ? database_place(statement.dbname)
                                                                              : local_place();
}

using Finder = List* (*)(Node* command, const char* text);

List* listed(List* places) { return places; }
List* listed(Place* place) { return add(NIL, place); }

// NOLINTBEGIN(bugprone-macro-parentheses): the first argument is a type
#define STREAMS_FINDER(Statement, places)                                \
  case T_##Statement:                                                    \
    return [](Node* command, [[maybe_unused]] const char* text) {        \
      [[maybe_unused]] const Statement& s = *pg::as<Statement>(command); \
      return listed(places);                                             \
    }
// NOLINTEND(bugprone-macro-parentheses)

Finder finder_for_relations(NodeTag kind) {
  switch (kind) {
    STREAMS_FINDER(CreateStmt, new_table(s));
    STREAMS_FINDER(CreateForeignTableStmt, new_table(s.base));
    STREAMS_FINDER(CreateTableAsStmt, new_relation(s.into->rel, s.if_not_exists));
    STREAMS_FINDER(ViewStmt, new_view(s, text));
    STREAMS_FINDER(CreateSeqStmt, new_relation(s.sequence, s.if_not_exists));
    STREAMS_FINDER(AlterTableStmt, altered_table(s));
    STREAMS_FINDER(AlterSeqStmt, existing_relation(s.sequence));
    STREAMS_FINDER(RefreshMatViewStmt, existing_relation(s.relation));
    STREAMS_FINDER(IndexStmt, part_of_table(s.relation, s.idxname));
    STREAMS_FINDER(RuleStmt, part_of_table(s.relation, s.rulename));
    STREAMS_FINDER(CreateTrigStmt, part_of_table(s.relation, s.trigname));
    STREAMS_FINDER(CreatePolicyStmt, part_of_table(s.table, s.policy_name));
    STREAMS_FINDER(AlterPolicyStmt, part_of_table(s.table, s.policy_name));
    STREAMS_FINDER(CreateStatsStmt, new_statistics(s));
    STREAMS_FINDER(AlterStatsStmt, existing_object(OBJECT_STATISTIC_EXT, s.defnames));
    default:
      return nullptr;
  }
}

Finder finder_for_schema_objects(NodeTag kind) {
  switch (kind) {
    STREAMS_FINDER(CreateSchemaStmt, new_schema(s));
    STREAMS_FINDER(CreateExtensionStmt, new_extension(s));
    STREAMS_FINDER(CreateFunctionStmt, new_object(s.funcname));
    STREAMS_FINDER(DefineStmt, new_object(s.defnames));
    STREAMS_FINDER(CompositeTypeStmt, new_place(RangeVarGetCreationNamespace(s.typevar), s.typevar->relname));
    STREAMS_FINDER(CreateEnumStmt, new_object(s.typeName));
    STREAMS_FINDER(CreateRangeStmt, new_object(s.typeName));
    STREAMS_FINDER(CreateDomainStmt, new_object(s.domainname));
    STREAMS_FINDER(CreateConversionStmt, new_object(s.conversion_name));
    STREAMS_FINDER(CreateOpClassStmt, new_object(s.opclassname));
    STREAMS_FINDER(CreateOpFamilyStmt, new_object(s.opfamilyname));
    STREAMS_FINDER(AlterExtensionStmt, existing_object(OBJECT_EXTENSION, makeString(s.extname)));
    STREAMS_FINDER(AlterExtensionContentsStmt, existing_object(OBJECT_EXTENSION, makeString(s.extname)));
    STREAMS_FINDER(AlterFunctionStmt, existing_object(s.objtype, s.func));
    STREAMS_FINDER(AlterEnumStmt, existing_object(OBJECT_TYPE, s.typeName));
    STREAMS_FINDER(AlterTypeStmt, existing_object(OBJECT_TYPE, s.typeName));
    STREAMS_FINDER(AlterDomainStmt, existing_object(OBJECT_DOMAIN, s.typeName));
    STREAMS_FINDER(AlterOperatorStmt, existing_object(OBJECT_OPERATOR, s.opername));
    STREAMS_FINDER(AlterOpFamilyStmt,
                   existing_object(OBJECT_OPFAMILY, lcons(makeString(s.amname), list_copy(s.opfamilyname))));
    STREAMS_FINDER(AlterTSDictionaryStmt, existing_object(OBJECT_TSDICTIONARY, s.dictname));
    STREAMS_FINDER(AlterTSConfigurationStmt, existing_object(OBJECT_TSCONFIGURATION, s.cfgname));
    default:
      return nullptr;
  }
}

Finder finder_for_the_rest(NodeTag kind) {
  switch (kind) {
    STREAMS_FINDER(CreateCastStmt, new_place(InvalidOid, nullptr));
    STREAMS_FINDER(CreateTransformStmt, new_place(InvalidOid, nullptr));
    STREAMS_FINDER(CreatePLangStmt, new_place(InvalidOid, s.plname));
    STREAMS_FINDER(CreateAmStmt, new_place(InvalidOid, s.amname));
    STREAMS_FINDER(CreateEventTrigStmt, new_place(InvalidOid, s.trigname));
    STREAMS_FINDER(AlterEventTrigStmt, new_place(InvalidOid, s.trigname));
    STREAMS_FINDER(RenameStmt, renamed(s));
    STREAMS_FINDER(AlterObjectSchemaStmt, relation_or_object(s));
    STREAMS_FINDER(AlterObjectDependsStmt, relation_or_object(s));
    STREAMS_FINDER(AlterOwnerStmt, relation_or_object(s));
    STREAMS_FINDER(CommentStmt, existing_object(s.objtype, s.object));
    STREAMS_FINDER(SecLabelStmt, existing_object(s.objtype, s.object));
    STREAMS_FINDER(DropStmt, objects(s.removeType, s.objects));
    STREAMS_FINDER(GrantStmt, granted(s));
    STREAMS_FINDER(AlterDefaultPrivilegesStmt, defaults_in(s));
    STREAMS_FINDER(AlterDatabaseStmt, altered_database(s));
    STREAMS_FINDER(AlterDatabaseSetStmt, set_in(s.dbname, *s.setstmt));
    STREAMS_FINDER(AlterRoleSetStmt, set_in(s.database, *s.setstmt));
    default:
      return nullptr;
  }
}

Finder finder_for(const Node* command) {
  for (const auto choose : {finder_for_relations, finder_for_schema_objects, finder_for_the_rest}) {
    if (const Finder finder = choose(nodeTag(command))) return finder;
  }
  return nullptr;
}

}  // namespace

bool can_travel(const Node* command) { return finder_for(command) != nullptr; }

List* tables_in_schema(Oid schema) { return add_relations_in(NIL, schema, false); }

List* places_of(Node* command, const char* text) {
  // A look-up that takes no lock would not hear of objects that others have made.
  AcceptInvalidationMessages();
  return finder_for(command)(command, text);
}

}  // namespace streams::ddl
