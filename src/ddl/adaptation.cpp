#include "pg/server.h"

#include "ddl/adaptation.h"

#include "ddl/renames.h"
#include "ddl/named_roles.h"

namespace streams::ddl {
namespace {

using pg::as;

void name_session_user(RoleSpec* role, const format::DdlRecord& record) {
  if (role == nullptr || role->roletype != ROLESPEC_SESSION_USER || record.logon_user.empty()) return;
  role->roletype = ROLESPEC_CSTRING;
  role->rolename = pstrdup(record.logon_user.c_str());
}

Node* parse_literal(const char* literal) {
  Node* query = as<RawStmt>(linitial(raw_parser(psprintf("SELECT %s", literal), RAW_PARSE_DEFAULT)))->stmt;
  const List* results = IsA(query, SelectStmt) ? as<SelectStmt>(query)->targetList : NIL;
  if (results == NIL) ereport(ERROR, errcode(ERRCODE_DATA_CORRUPTED), errmsg("damaged batch: a literal is not valid"));
  return as<ResTarget>(linitial(results))->val;
}

PartitionBoundSpec* parse_bound(const std::string& bound) {
  const List* parsed = raw_parser(psprintf("CREATE TABLE p PARTITION OF t %s", bound.c_str()), RAW_PARSE_DEFAULT);
  return as<CreateStmt>(as<RawStmt>(linitial(parsed))->stmt)->partbound;
}

// Has the column added with the literal as its default, and returns the step that gives it the real one.
AlterTableCmd* backfill(ColumnDef& column, const std::string& literal) {
  const auto constraints = pg::items<Constraint>(column.constraints);
  const auto own = std::ranges::find(constraints, CONSTR_DEFAULT, &Constraint::contype);
  Constraint* constraint = own != constraints.end() ? *own : makeNode(Constraint);
  if (own == constraints.end()) {
    constraint->contype = CONSTR_DEFAULT;
    constraint->location = -1;
    column.constraints = lappend(column.constraints, constraint);
  }
  AlterTableCmd* restore = makeNode(AlterTableCmd);
  restore->subtype = AT_ColumnDefault;
  restore->name = column.colname;
  restore->def = std::exchange(constraint->raw_expr, parse_literal(literal.c_str()));
  return restore;
}

Node* adapt_steps(AlterTableStmt& statement, const format::DdlRecord& record) {
  AlterTableStmt* sequel = pg::copy_of(&statement);
  sequel->cmds = NIL;
  for (AlterTableCmd* step : pg::items<AlterTableCmd>(statement.cmds)) {
    if (step->subtype == AT_DropConstraint && record.is_optional) step->missing_ok = true;
    if (step->subtype == AT_DetachPartitionFinalize) step->subtype = AT_DetachPartition;
    if (step->subtype == AT_DetachPartition) as<PartitionCmd>(step->def)->concurrent = false;
    if (step->subtype == AT_AlterColumnType && !record.is_users_text &&
        std::ranges::count(record.local_conversions, step->name) > 0) {
      as<ColumnDef>(step->def)->raw_default = parse_literal("NULL");
    }
    if (step->subtype != AT_AddColumn) continue;
    for (const auto& [column, literal] : record.backfills) {
      if (column != as<ColumnDef>(step->def)->colname) continue;
      AlterTableCmd* restore = backfill(*as<ColumnDef>(step->def), literal);
      if (!sets_default(statement, column)) sequel->cmds = lappend(sequel->cmds, restore);
    }
  }
  return sequel->cmds != NIL ? as<Node>(sequel) : nullptr;
}

}  // namespace

PartitionClause partition_clause_of(Node* command) {
  if (IsA(command, CreateStmt) && as<CreateStmt>(command)->partbound != nullptr) {
    return {as<CreateStmt>(command)->relation, &as<CreateStmt>(command)->partbound};
  }
  const AlterTableCmd* attach = step_of(command, AT_AttachPartition);
  PartitionCmd* clause = attach != nullptr ? as<PartitionCmd>(attach->def) : nullptr;
  return clause != nullptr && clause->bound != nullptr ? PartitionClause{clause->name, &clause->bound}
                                                       : PartitionClause{};
}

bool sets_default(const AlterTableStmt& statement, std::string_view column) {
  return std::ranges::any_of(pg::items<AlterTableCmd>(statement.cmds), [&](const AlterTableCmd* step) {
    return step->subtype == AT_ColumnDefault && column == step->name;
  });
}

bool is_about_database(Node* command) {
  return IsA(command, AlterDatabaseStmt) || IsA(command, AlterDatabaseSetStmt) ||
         (IsA(command, AlterRoleSetStmt) && as<AlterRoleSetStmt>(command)->database != nullptr) ||
         (IsA(command, AlterOwnerStmt) && as<AlterOwnerStmt>(command)->objectType == OBJECT_DATABASE) ||
         (IsA(command, CommentStmt) && as<CommentStmt>(command)->objtype == OBJECT_DATABASE) ||
         (IsA(command, SecLabelStmt) && as<SecLabelStmt>(command)->objtype == OBJECT_DATABASE) ||
         (IsA(command, GrantStmt) && as<GrantStmt>(command)->objtype == OBJECT_DATABASE);
}

void name_own_database(Node* command) {
  if (!is_about_database(command)) return;
  char* own = get_database_name(MyDatabaseId);
  Node* name = as<Node>(makeString(own));
  if (IsA(command, AlterDatabaseStmt)) as<AlterDatabaseStmt>(command)->dbname = own;
  if (IsA(command, AlterDatabaseSetStmt)) as<AlterDatabaseSetStmt>(command)->dbname = own;
  if (IsA(command, AlterRoleSetStmt)) as<AlterRoleSetStmt>(command)->database = own;
  if (IsA(command, AlterOwnerStmt)) as<AlterOwnerStmt>(command)->object = name;
  if (IsA(command, CommentStmt)) as<CommentStmt>(command)->object = name;
  if (IsA(command, SecLabelStmt)) as<SecLabelStmt>(command)->object = name;
  if (IsA(command, GrantStmt)) as<GrantStmt>(command)->objects = lappend(NIL, name);
}

// CONCURRENTLY goes, since the statement must commit together with the apply's position.
Node* adapt(Node* command, const format::DdlRecord& record) {
  if (IsA(command, IndexStmt)) as<IndexStmt>(command)->concurrent = false;
  if (IsA(command, DropStmt)) as<DropStmt>(command)->concurrent = false;
  if (IsA(command, RefreshMatViewStmt)) as<RefreshMatViewStmt>(command)->concurrent = false;
  for (RoleSpec* role : pg::items<RoleSpec>(roles_named_in(command))) name_session_user(role, record);
  if (PartitionBoundSpec** bound = partition_clause_of(command).bound;
      bound != nullptr && record.partition_bound && !record.is_users_text) {
    *bound = parse_bound(*record.partition_bound);
  }
  return IsA(command, AlterTableStmt) ? adapt_steps(*as<AlterTableStmt>(command), record) : nullptr;
}

}  // namespace streams::ddl
