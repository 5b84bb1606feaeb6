#include "pg/server.h"

#include "ddl/warnings.h"

#include "ddl/queries.h"
#include "ddl/renames.h"
#include "ddl/wording.h"

namespace streams::ddl {
namespace {

using pg::as;

bool is_like_temporary(Node* element) {
  return IsA(element, TableLikeClause) && pg::call([&] {
           const Oid model = RangeVarGetRelid(as<TableLikeClause>(element)->relation, NoLock, true);
           return OidIsValid(model) && get_rel_persistence(model) == RELPERSISTENCE_TEMP;
         });
}

bool reaches_descendants(Node* command, const Subject& subject) {
  if (IsA(command, RenameStmt)) return as<RenameStmt>(command)->renameType == OBJECT_COLUMN;
  const bool is_partitioned = subject.relation_kind == RELKIND_PARTITIONED_TABLE;
  if (IsA(command, IndexStmt)) return is_partitioned && as<IndexStmt>(command)->relation->inh;
  if (IsA(command, CreateTrigStmt)) return is_partitioned && as<CreateTrigStmt>(command)->row;
  if (!IsA(command, AlterTableStmt) || !as<AlterTableStmt>(command)->relation->inh) return false;
  constexpr std::array kInherited{AT_AddColumn,     AT_DropColumn,     AT_AlterColumnType,
                                  AT_ColumnDefault, AT_DropExpression, AT_SetNotNull,
                                  AT_DropNotNull,   AT_AddConstraint,  AT_DropConstraint};
  return std::ranges::any_of(kInherited, [&](AlterTableType kind) { return step_of(command, kind) != nullptr; });
}

}  // namespace

bool is_unreplicable(const Node* command) {
  return IsA(command, DropOwnedStmt) || IsA(command, ReassignOwnedStmt) || IsA(command, ImportForeignSchemaStmt);
}

void warn_of_unreplicable(Node* command) {
  if (!queries::has_ddl_rules()) return;
  pg::report(WARNING, cat(command_type_of(command), " is not replicated"),
             "Run it at each destination too, or use statements that name the objects.");
}

void warn_of_local_input(Node* command, const Subject& subject) {
  if (IsA(command, CreateStmt) &&
      std::ranges::any_of(pg::items<Node>(as<CreateStmt>(command)->tableElts), is_like_temporary)) {
    pg::report(WARNING, cat("a destination cannot create ", subject.object, ": it is LIKE a temporary table"),
               "Drop it, and use CREATE TABLE AS or list the columns.");
  }
  if (IsA(command, CreateTableAsStmt) && as<CreateTableAsStmt>(command)->objtype == OBJECT_MATVIEW &&
      pg::call([&] { return contain_volatile_functions(as<CreateTableAsStmt>(command)->query); })) {
    pg::report(WARNING, cat("materialized view ", subject.object, " will hold other rows at each destination"),
               "Each database computes it, and it calls a volatile function. Use a table to get the same rows.");
  }
}

void warn_of_descendants(Node* command, const Subject& subject) {
  if (!subject.is_table() || !reaches_descendants(command, subject)) return;
  const List* tables = pg::call([&] { return find_all_inheritors(subject.table, NoLock, nullptr); });
  for (int i = 1; i < list_length(tables); ++i) {
    const std::optional<Subject> descendant = subject_of_relation(list_nth_oid(tables, i));
    if (!descendant || !queries::is_ddl_captured(*descendant)) continue;
    return pg::report(WARNING, cat("this statement is not replicated, but also changes ", descendant->object),
                      cat("Make the same change at each destination, or replicate ", subject.object, "."));
  }
}

void warn_of_dropped(std::span<const Subject> dropped) {
  const auto replicated = std::ranges::find_if(dropped, queries::is_ddl_captured);
  if (replicated == dropped.end()) return;
  pg::report(WARNING,
             cat("this statement is not replicated, but has dropped all or part of ", label_of(replicated->object)),
             "Drop the same at each destination.");
}

}  // namespace streams::ddl
