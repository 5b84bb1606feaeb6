#include "pg/server.h"

#include "capture/downstream/journal.h"

#include "ddl/named_roles.h"
#include "ddl/places.h"
#include "ddl/wording.h"
#include "pg/commands.h"

namespace streams::capture::downstream {
namespace {

using pg::as;
using queries::Object;

Object schema_object(const char* name) { return {"schema", pg::quoted(name), InvalidOid, name, {}, InvalidOid, {}}; }

// A text that is written anew must not depend on who runs it here.
void name_roles(Node* command, const queries::Entry& entry) {
  for (RoleSpec* role : pg::items<RoleSpec>(pg::call([&] { return ddl::roles_named_in(command); }))) {
    if (role->roletype == ROLESPEC_CSTRING || role->roletype == ROLESPEC_PUBLIC) continue;
    const std::string& name = role->roletype == ROLESPEC_SESSION_USER ? entry.logon_user : entry.role;
    role->rolename = pg::call([&] { return pstrdup(name.c_str()); });
    role->roletype = ROLESPEC_CSTRING;
  }
}

std::string arguments_of(const ObjectWithArgs& routine) {
  if (routine.args_unspecified) return "";
  std::string types;
  for (const TypeName* type : pg::items<TypeName>(routine.objargs)) {
    types += cat(types.empty() ? "" : ", ", pg::call([&] { return NameListToQuotedString(type->names); }),
                 type->arrayBounds != NIL ? "[]" : "");
  }
  return cat("(", types, ")");
}

}  // namespace

Journaled::Journaled(std::int32_t capture_id, const std::string& json, const SourceCatalog& catalog,
                     ClientText& client_text)
    : catalog_(catalog), entry_(queries::parse_entry(json)), objects_(queries::parse_objects(json, "objects")) {
  if (entry_.query) client_text.set(*entry_.query);
  if (has_failed()) {
    const format::TableName scope = queries::some_ddl_scope(capture_id);
    add({{}, {}, InvalidOid, scope.schema, scope.name, InvalidOid, scope.name}, "").refusal =
        cat("the source's helper could not record it: ", entry_.failure);
    return;
  }
  if (objects_.empty()) return;
  if (!entry_.creation.empty()) {
    entry_.tag = "CREATE TABLE";
    add(objects_.front(), entry_.creation);
    return;
  }
  found_ = client_text.find(entry_);
  if (found_.command == nullptr) {
    // GRANT names no object, and must reach whoever takes DDL.
    const format::TableName scope =
        objects_.front().id == InvalidOid ? queries::some_ddl_scope(capture_id) : format::TableName{};
    if (!scope.schema.empty())
      objects_.front() = {{}, {}, InvalidOid, scope.schema, scope.name, InvalidOid, scope.name};
    add(objects_.front(), "").refusal = found_.refusal;
  } else if (!ddl::can_travel(found_.command)) {
    return;
  } else if (IsA(found_.command, DropStmt)) {
    add_drops();
  } else if (IsA(found_.command, GrantStmt)) {
    add_grants(json);
  } else if (IsA(found_.command, AlterDefaultPrivilegesStmt)) {
    add_default_privileges();
  } else if (entry_.tag == "ALTER SCHEMA" && IsA(found_.command, RenameStmt)) {
    add(schema_object(as<RenameStmt>(found_.command)->subname), found_.text).new_name = {objects_.front().schema, ""};
  } else {
    add(objects_.front(), found_.text);
  }
}

Description Journaled::describe(const Object& object) const {
  const Facts* table = catalog_.find(object.relation);
  if (table == nullptr && object.type == "index") table = catalog_.table_of_index(object.id);
  if (table == nullptr) {
    const format::TableName name{object.schema, object.relation_name};
    return format::describe_ddl({name}, queries::names_in_former_schemas(catalog_.schemas(), name),
                                GetDatabaseEncodingName());
  }
  format::TableDefinition names = catalog_.describe(*table);
  return format::describe_ddl(std::move(names.lineage), std::move(names.former_names), GetDatabaseEncodingName());
}

format::DdlRecord& Journaled::add(const Object& object, std::string text) {
  format::DdlRecord record;
  record.command_type = entry_.tag;
  const std::size_t space = entry_.tag.find(' ');
  record.object_type = space != std::string::npos ? entry_.tag.substr(space + 1) : object.type;
  std::ranges::transform(record.object_type, record.object_type.begin(), pg_ascii_toupper);
  const Facts* table = object.type == "table" ? catalog_.find(object.id) : nullptr;
  record.object =
      table != nullptr ? format::TableName{table->schema, table->name} : format::TableName{object.schema, object.name};
  record.text = std::move(text);
  record.role = entry_.role;
  record.logon_user = entry_.logon_user;
  record.is_by_superuser = entry_.is_by_superuser;
  record.current_schema = entry_.schemas.empty() ? "" : entry_.schemas.front();
  record.access = entry_.access;
  record.transaction_time = entry_.transaction_time.microseconds;
  record.statement_time = entry_.statement_time.microseconds;
  for (std::size_t i = 0; i + 1 < entry_.settings.size(); i += 2)
    record.settings.emplace_back(entry_.settings[i], entry_.settings[i + 1]);
  record.is_from_helper = true;
  return statements_.emplace_back(Statement{describe(object), std::move(record)}).record;
}

// Each object gets a statement of its own, so that the rules can choose among them.
void Journaled::add_drops() {
  const DropStmt& drop = *as<DropStmt>(found_.command);
  if (list_length(drop.objects) == 1) {
    add(objects_.front(), found_.text);
    return;
  }
  for (const Object& object : objects_) {
    add(object, cat(entry_.tag, drop.missing_ok ? " IF EXISTS " : " ", object.identity,
                    drop.behavior == DROP_CASCADE ? " CASCADE" : ""))
        .is_part_of_drop = true;
  }
}

// The first on the search_path that the statement has changed.
Object Journaled::granted_object(const std::vector<Object>& changed, const List* name) const {
  std::vector<std::string> schemas = entry_.schemas;
  if (list_length(name) > 1) schemas = {strVal(list_nth(name, list_length(name) - 2))};
  Object object{{}, {}, InvalidOid, schemas.empty() ? "" : schemas.front(), strVal(llast(name)), InvalidOid, {}};
  for (const std::string& schema : schemas) {
    const auto found = std::ranges::find_if(
        changed, [&](const Object& each) { return each.schema == schema && each.name == object.name; });
    if (found == changed.end()) continue;
    object = *found;
    break;
  }
  if (OidIsValid(object.relation)) object.relation_name = object.name;
  object.identity = cat(pg::quoted(object.schema), ".", pg::quoted(object.name));
  return object;
}

void Journaled::add_grants(const std::string& json) {
  const GrantStmt& grant = *as<GrantStmt>(found_.command);
  if (grant.objtype == OBJECT_LANGUAGE || grant.objtype == OBJECT_LARGEOBJECT) add({}, found_.text);
  if (grant.objtype == OBJECT_LANGUAGE || grant.objtype == OBJECT_LARGEOBJECT || grant.objtype == OBJECT_FDW ||
      grant.objtype == OBJECT_FOREIGN_SERVER) {
    return;
  }
  name_roles(found_.command, entry_);
  const std::vector<Object> changed = queries::parse_objects(json, "regranted");
  const std::string_view keyword = ddl::keyword_of(grant.objtype);
  for (Node* named : pg::items<Node>(grant.objects)) {
    Object object;
    if (IsA(named, String)) {
      object = schema_object(strVal(named));
    } else if (IsA(named, RangeVar)) {
      const RangeVar& relation = *as<RangeVar>(named);
      object =
          granted_object(changed, pg::call([&] {
                           List* name = lappend(NIL, makeString(relation.relname));
                           return relation.schemaname != nullptr ? lcons(makeString(relation.schemaname), name) : name;
                         }));
    } else if (IsA(named, ObjectWithArgs)) {
      object = granted_object(changed, as<ObjectWithArgs>(named)->objname);
      object.identity += arguments_of(*as<ObjectWithArgs>(named));
    } else {
      object = granted_object(changed, as<List>(named));
    }
    if (object.schema.starts_with("pg_")) continue;
    object.type = keyword;
    const bool is_for_all = grant.targtype != ACL_TARGET_OBJECT;
    add(object, ddl::grant_text(
                    grant, cat(is_for_all ? cat("ALL ", keyword, "S IN SCHEMA") : cat(keyword), " ", object.identity)));
  }
}

void Journaled::add_default_privileges() {
  const AlterDefaultPrivilegesStmt& statement = *as<AlterDefaultPrivilegesStmt>(found_.command);
  name_roles(found_.command, entry_);
  for (const DefElem* option : pg::items<DefElem>(statement.options)) {
    if (std::string_view(option->defname) != "schemas") continue;
    for (const String* schema : pg::items<String>(as<List>(option->arg)))
      add(schema_object(schema->sval), ddl::defaults_text(statement, schema->sval));
  }
  if (statements_.empty()) add({}, found_.text);
}

void Journaled::complete(const TableChanges& changes) {
  if (statements_.size() != 1 || objects_.empty() || !entry_.tag.ends_with("TABLE") || entry_.tag == "DROP TABLE")
    return;
  Statement& statement = statements_.front();
  format::DdlRecord& record = statement.record;
  const Facts* table = catalog_.find(objects_.front().id);
  if (entry_.tag == "CREATE TABLE") {
    statement.subject = describe(objects_.front());
    if (table != nullptr && !table->bound.empty()) record.partition_bound = table->bound;
    return;
  }
  if (table != nullptr && record.object != format::TableName{table->schema, table->name})
    record.new_name = {table->schema, table->name};
  if (!changes.detached.name.empty()) record.new_name = changes.detached;
  record.backfills.assign(changes.backfills.begin(), changes.backfills.end());
  if (found_.command == nullptr) return;
  if (std::string cause = unsteady_values(found_.command, changes.computed_columns); !cause.empty())
    record.refusal = std::move(cause);
}

}  // namespace streams::capture::downstream
