#include "pg/server.h"

#include "ddl/optional_objects.h"

#include "ddl/renames.h"
#include "ddl/queries.h"
#include "pg/commands.h"
#include "pg/compat.h"

namespace streams::ddl {
namespace {

using pg::as;

bool is_foreign_key(Oid table, const char* name) { return name != nullptr && queries::is_foreign_key(table, name); }

bool is_optional_step(Oid table, const AlterTableCmd& step) {
  switch (step.subtype) {
    case AT_AttachPartition:
    case AT_DetachPartition:
      return pg::call([&] {
        return get_rel_relkind(RangeVarGetRelid(as<PartitionCmd>(step.def)->name, NoLock, true)) ==
               RELKIND_FOREIGN_TABLE;
      });
    case AT_DropConstraint:
    case AT_ValidateConstraint:
      return is_foreign_key(table, step.name);
    case AT_AlterConstraint:
      return is_foreign_key(table, pg::altered_constraint(step));
    default:
      return false;
  }
}

// A step that drops a foreign key can be passed over by itself. The others only with the whole statement.
bool has_optional_steps(Oid table, const AlterTableStmt& statement) {
  bool are_all_optional = true;
  for (const AlterTableCmd* step : pg::items<AlterTableCmd>(statement.cmds)) {
    const bool is_optional = is_optional_step(table, *step);
    if (is_optional && step->subtype == AT_DropConstraint) return true;
    are_all_optional = are_all_optional && is_optional;
  }
  return are_all_optional;
}

}  // namespace

bool is_about_optional_object(Node* command, const Subject& subject) {
  const ObjectAddress& address = subject.address;
  if (IsA(command, CreateForeignTableStmt)) return true;
  if (IsA(command, GrantStmt) && address.objectId < FirstNormalObjectId && subject.object.schema.empty()) {
    return address.classId != DatabaseRelationId;
  }
  if (IsA(command, AlterTableStmt) && has_optional_steps(subject.table, *as<AlterTableStmt>(command))) return true;
  if (IsA(command, RenameStmt) && as<RenameStmt>(command)->renameType == OBJECT_TABCONSTRAINT &&
      is_foreign_key(subject.table, as<RenameStmt>(command)->subname)) {
    return true;
  }
  if (IsA(command, CommentStmt) && as<CommentStmt>(command)->objtype == OBJECT_TABCONSTRAINT &&
      is_foreign_key(subject.table, subject.object.name.c_str())) {
    return true;
  }
  return queries::has_foreign_object({&address.classId, 1}, {&address.objectId, 1});
}

bool may_make_optional_object(Node* command) {
  const bool makes_view = IsA(command, ViewStmt) || (IsA(command, CreateTableAsStmt) &&
                                                     as<CreateTableAsStmt>(command)->objtype == OBJECT_MATVIEW);
  return (makes_view || IsA(command, CreateFunctionStmt)) && queries::has_foreign_tables();
}

bool is_absence(const Failure& failure, Node* command) {
  const bool drops_from_table =
      step_of(command, AT_DropConstraint) != nullptr && as<AlterTableStmt>(command)->objtype != OBJECT_FOREIGN_TABLE;
  return !drops_from_table && failure.is_among({sqlstate::kUndefinedTable, sqlstate::kUndefinedObject, "42883"});
}

}  // namespace streams::ddl
