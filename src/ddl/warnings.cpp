#include "pg/server.h"

#include "ddl/warnings.h"

#include "ddl/catalog.h"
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

}  // namespace

bool is_unreplicable(const Node* command) {
  return IsA(command, DropOwnedStmt) || IsA(command, ReassignOwnedStmt) || IsA(command, ImportForeignSchemaStmt);
}

void warn_of_unreplicable(Node* command) {
  if (!has_ddl_rules()) return;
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

void warn_of_dropped(std::span<const Subject> dropped) {
  const auto replicated = std::ranges::find_if(dropped, is_ddl_captured);
  if (replicated == dropped.end()) return;
  pg::report(WARNING,
             cat("this statement is not replicated, but has dropped all or part of ", label_of(replicated->object)),
             "Drop the same at each destination.");
}

}  // namespace streams::ddl
