#include "pg/server.h"

#include "ddl/wording.h"
#include "ddl/queries.h"

namespace streams::ddl {
namespace {

using pg::as;
using pg::quoted;

template <typename Item, typename Word>
std::string joined(const List* list, Word&& word) {
  std::string text;
  for (Item* item : pg::items<Item>(list)) text += cat(text.empty() ? "" : ", ", word(item));
  return text;
}

std::string qualified(const format::TableName& name) { return cat(quoted(name.schema), ".", quoted(name.name)); }

std::string identity_of(const Subject& subject) {
  return pg::call([&] { return getObjectIdentity(&subject.address, false); });
}

std::string drop_text(DropStmt& statement, std::string_view own_text, const Subject& subject, bool is_optional) {
  const bool may_be_missing = statement.missing_ok || is_optional || is_invalid_index(subject);
  if (list_length(statement.objects) == 1 && may_be_missing == statement.missing_ok) return std::string(own_text);
  std::string identity = identity_of(subject);
  if (statement.removeType == OBJECT_AGGREGATE && identity.ends_with("()")) identity.insert(identity.size() - 1, "*");
  return cat(command_type_of(as<Node>(&statement)), may_be_missing ? " IF EXISTS " : " ", identity,
             statement.behavior == DROP_CASCADE ? " CASCADE" : "");
}

std::string role_text(const RoleSpec* role) {
  if (role->roletype == ROLESPEC_CSTRING) return quoted(role->rolename);
  return role->roletype == ROLESPEC_PUBLIC ? "PUBLIC" : quoted(pg::call([&] { return get_rolespec_name(role); }));
}

std::string privilege_text(const AccessPriv* privilege) {
  std::string name = privilege->priv_name != nullptr ? quoted(privilege->priv_name) : "ALL";
  if (privilege->cols == NIL) return name;
  return cat(name, " (", joined<String>(privilege->cols, [](String* column) { return quoted(column->sval); }), ")");
}

}  // namespace

std::string_view keyword_of(ObjectType type) {
  static const std::map<ObjectType, std::string_view> kKeywords{
      {OBJECT_TABLE, "TABLE"},       {OBJECT_SEQUENCE, "SEQUENCE"},
      {OBJECT_FUNCTION, "FUNCTION"}, {OBJECT_PROCEDURE, "PROCEDURE"},
      {OBJECT_ROUTINE, "ROUTINE"},   {OBJECT_TYPE, "TYPE"},
      {OBJECT_DOMAIN, "DOMAIN"},     {OBJECT_SCHEMA, "SCHEMA"},
      {OBJECT_LANGUAGE, "LANGUAGE"}, {OBJECT_LARGEOBJECT, "LARGE OBJECT"},
      {OBJECT_DATABASE, "DATABASE"}};
  return kKeywords.at(type);
}

std::string grant_text(const GrantStmt& statement, std::string_view target) {
  const std::string privileges =
      statement.privileges == NIL ? "ALL" : joined<AccessPriv>(statement.privileges, privilege_text);
  const std::string grantees = joined<RoleSpec>(statement.grantees, role_text);
  if (statement.is_grant) {
    return cat("GRANT ", privileges, " ON ", target, " TO ", grantees,
               statement.grant_option ? " WITH GRANT OPTION" : "");
  }
  return cat("REVOKE ", statement.grant_option ? "GRANT OPTION FOR " : "", privileges, " ON ", target, " FROM ",
             grantees, statement.behavior == DROP_CASCADE ? " CASCADE" : "");
}

std::string defaults_text(const AlterDefaultPrivilegesStmt& statement, const std::string& schema) {
  std::string text = "ALTER DEFAULT PRIVILEGES ";
  for (DefElem* option : pg::items<DefElem>(statement.options)) {
    if (std::string_view(option->defname) != "roles") continue;
    text += cat("FOR ROLE ", joined<RoleSpec>(as<List>(option->arg), role_text), " ");
  }
  if (!schema.empty()) text += cat("IN SCHEMA ", quoted(schema), " ");
  return text + grant_text(*statement.action, cat(keyword_of(statement.action->objtype), "S"));
}

namespace {

std::string grant_on(const GrantStmt& statement, const Subject& subject) {
  const std::string_view keyword = keyword_of(statement.objtype);
  const bool is_for_all = statement.targtype != ACL_TARGET_OBJECT && subject.relation_kind == '\0';
  return grant_text(statement,
                    cat(is_for_all ? cat("ALL ", keyword, "S IN SCHEMA") : cat(keyword), " ", identity_of(subject)));
}

// FROM CURRENT would take the value that the apply has.
std::string setting_text(const RoleSpec* role, const char* database, VariableSetStmt* change,
                         std::string_view own_text) {
  if (change->kind != VAR_SET_CURRENT) return std::string(own_text);
  const char* value = pg::call([&] { return ExtractSetVariableArgs(change); });
  return cat(role != nullptr ? cat("ALTER ROLE ", role_text(role), " IN DATABASE ") : "ALTER DATABASE ",
             quoted(database), " ", queries::set_clause(change->name, value));
}

const List* results_of(const CreateTableAsStmt& statement) {
  const Query* query = as<Query>(statement.query);
  if (query->commandType != CMD_UTILITY) return query->targetList;
  return pg::call([&] {
    return FetchPreparedStatementTargetList(FetchPreparedStatement(as<ExecuteStmt>(query->utilityStmt)->name, true));
  });
}

std::string column_text(const char* name, const Node* value) {
  const char* type = pg::call([&] {
    return format_type_extended(exprType(value), exprTypmod(value),
                                FORMAT_TYPE_TYPEMOD_GIVEN | FORMAT_TYPE_FORCE_QUALIFY);
  });
  const char* collation = pg::call([&] {
    const Oid id = exprCollation(value);
    return OidIsValid(id) && id != get_typcollation(exprType(value)) ? generate_collation_name(id) : nullptr;
  });
  return cat(quoted(name), " ", type, collation != nullptr ? cat(" COLLATE ", collation) : "");
}

std::string option_text(DefElem* option) {
  const char* value =
      pg::call([&] { return quote_literal_cstr(option->arg != nullptr ? defGetString(option) : "true"); });
  return cat(option->defnamespace != nullptr ? cat(quoted(option->defnamespace), ".") : "", quoted(option->defname),
             " = ", value);
}

std::string table_text(const CreateTableAsStmt& statement, const Subject& subject) {
  const IntoClause& into = *statement.into;
  std::string columns;
  int count = 0;
  for (const TargetEntry* result : pg::items<TargetEntry>(results_of(statement))) {
    if (result->resjunk) continue;
    const char* name = count < list_length(into.colNames) ? strVal(list_nth(into.colNames, count)) : result->resname;
    columns += cat(count++ > 0 ? ", " : "", column_text(name, as<Node>(result->expr)));
  }
  return cat(into.rel->relpersistence == RELPERSISTENCE_UNLOGGED ? "CREATE UNLOGGED TABLE " : "CREATE TABLE ",
             qualified(subject.object), " (", columns, ")",
             into.accessMethod != nullptr ? cat(" USING ", quoted(into.accessMethod)) : "",
             into.options != NIL ? cat(" WITH (", joined<DefElem>(into.options, option_text), ")") : "",
             into.tableSpaceName != nullptr ? cat(" TABLESPACE ", quoted(into.tableSpaceName)) : "");
}

bool makes_table(Node* command) {
  return IsA(command, CreateTableAsStmt) && as<CreateTableAsStmt>(command)->objtype == OBJECT_TABLE;
}

}  // namespace

bool is_invalid_index(const Subject& subject) {
  return subject.relation_kind == RELKIND_INDEX &&
         !pg::call([&] { return get_index_isvalid(subject.address.objectId); });
}

std::string text_for(Node* command, std::string_view own_text, const Subject& subject, bool is_optional) {
  if (makes_table(command)) return table_text(*as<CreateTableAsStmt>(command), subject);
  switch (nodeTag(command)) {
    case T_DropStmt:
      return drop_text(*as<DropStmt>(command), own_text, subject, is_optional);
    case T_AlterDatabaseSetStmt: {
      const auto* statement = as<AlterDatabaseSetStmt>(command);
      return setting_text(nullptr, statement->dbname, statement->setstmt, own_text);
    }
    case T_AlterRoleSetStmt: {
      const auto* statement = as<AlterRoleSetStmt>(command);
      return setting_text(statement->role, statement->database, statement->setstmt, own_text);
    }
    case T_GrantStmt:
      return grant_on(*as<GrantStmt>(command), subject);
    case T_AlterDefaultPrivilegesStmt:
      return defaults_text(*as<AlterDefaultPrivilegesStmt>(command), subject.object.schema);
    default:
      return std::string(own_text);
  }
}

std::string command_type_of(Node* command) {
  return makes_table(command) ? "CREATE TABLE" : pg::call([&] { return CreateCommandName(command); });
}

std::string object_type_of(std::string_view command_type, const Subject& subject) {
  const std::size_t space = command_type.find(' ');
  if (space != std::string_view::npos && command_type != "SECURITY LABEL") {
    return std::string(command_type.substr(space + 1));
  }
  std::string type = pg::call([&] { return getObjectTypeDescription(&subject.address, false); });
  std::ranges::transform(type, type.begin(), pg_ascii_toupper);
  return type;
}

}  // namespace streams::ddl
