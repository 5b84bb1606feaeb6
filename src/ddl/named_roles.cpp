#include "pg/server.h"

#include "ddl/named_roles.h"

#include "pg/commands.h"

namespace streams::ddl {
namespace {

using pg::as;

List* with_role(List* roles, RoleSpec* role) { return role != nullptr ? lappend(roles, role) : roles; }

List* roles_of_defaults(const AlterDefaultPrivilegesStmt& statement) {
  List* roles = list_copy(statement.action->grantees);
  for (DefElem* option : pg::items<DefElem>(statement.options)) {
    if (std::string_view(option->defname) == "roles") roles = list_concat(roles, as<List>(option->arg));
  }
  return roles;
}

}  // namespace

List* roles_named_in(Node* command) {
  List* roles = NIL;
  switch (nodeTag(command)) {
    case T_GrantStmt:
      return as<GrantStmt>(command)->grantees;
    case T_CreatePolicyStmt:
      return as<CreatePolicyStmt>(command)->roles;
    case T_AlterPolicyStmt:
      return as<AlterPolicyStmt>(command)->roles;
    case T_AlterDefaultPrivilegesStmt:
      return roles_of_defaults(*as<AlterDefaultPrivilegesStmt>(command));
    case T_AlterOwnerStmt:
      return with_role(NIL, as<AlterOwnerStmt>(command)->newowner);
    case T_AlterRoleSetStmt:
      return with_role(NIL, as<AlterRoleSetStmt>(command)->role);
    case T_AlterTableStmt:
      for (AlterTableCmd* step : pg::items<AlterTableCmd>(as<AlterTableStmt>(command)->cmds)) {
        roles = with_role(roles, step->newowner);
      }
      return roles;
    case T_CreateSchemaStmt:
      for (Node* element : pg::items<Node>(as<CreateSchemaStmt>(command)->schemaElts)) {
        roles = list_concat(roles, roles_named_in(element));
      }
      return with_role(roles, as<CreateSchemaStmt>(command)->authrole);
    default:
      return NIL;
  }
}

}  // namespace streams::ddl
