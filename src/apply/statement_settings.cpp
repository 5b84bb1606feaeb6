#include "pg/server.h"

#include "apply/statement_settings.h"

#include "apply/code_settings.h"
#include "apply/setting_dependence.h"
#include "pg/commands.h"

namespace streams::apply {
namespace {

// Empty for a statement that builds, checks or routes no rows.
List* tables_worked_on(Node* statement) {
  switch (nodeTag(statement)) {
    case T_CreateStmt:
      return lappend(NIL, pg::as<CreateStmt>(statement)->relation);
    case T_AlterTableStmt:
      return lappend(NIL, pg::as<AlterTableStmt>(statement)->relation);
    case T_IndexStmt:
      return lappend(NIL, pg::as<IndexStmt>(statement)->relation);
    case T_RefreshMatViewStmt:
      return lappend(NIL, pg::as<RefreshMatViewStmt>(statement)->relation);
    case T_TruncateStmt:
      return pg::as<TruncateStmt>(statement)->relations;
    default:
      return NIL;
  }
}

const FormData_pg_class* class_row_of(Oid table) {
  HeapTuple row = SearchSysCacheCopy1(RELOID, ObjectIdGetDatum(table));
  return row != nullptr ? reinterpret_cast<Form_pg_class>(GETSTRUCT(row)) : nullptr;
}

// A table that is yet to be made will belong to the current user.
CodeOwner code_owner_by_name(const RangeVar* name) {
  const FormData_pg_class* table = class_row_of(RangeVarGetRelid(name, NoLock, true));
  if (table != nullptr) return {table->relowner, table->relnamespace};
  return {GetUserId(), name->schemaname != nullptr ? get_namespace_oid(name->schemaname, true) : InvalidOid};
}

void use_settings_for(const CachedPlanSource& statement) {
  std::vector<CodeOwner> owners;
  for (const RangeVar* name :
       pg::items<RangeVar>(pg::call([&] { return tables_worked_on(statement.raw_parse_tree->stmt); }))) {
    owners.push_back(pg::call([&] { return code_owner_by_name(name); }));
  }
  if (!owners.empty()) return use_code_settings(owners, pg::SettingEffect::Output);
  for (int i = 0; i < list_length(statement.relationOids); ++i) {
    const Oid id = list_nth_oid(statement.relationOids, i);
    const FormData_pg_class* table = pg::call([&] { return class_row_of(id); });
    if (table != nullptr && (table->relhastriggers || dependence_of_tree(id) != Dependence::None)) {
      owners.push_back({table->relowner, table->relnamespace});
    }
  }
  if (!owners.empty()) use_code_path(owners);
}

}  // namespace

int execute_with_code_settings(const char* sql) {
  // One of several may name what an earlier one makes, so they cannot be prepared.
  if (pg::call([&] { return list_length(raw_parser(sql, RAW_PARSE_DEFAULT)); }) != 1) {
    return pg::call([&] { return SPI_execute(sql, false, 0); });
  }
  SPIPlanPtr plan = pg::call([&] { return SPI_prepare_cursor(sql, 0, nullptr, CURSOR_OPT_PARALLEL_OK); });
  if (plan == nullptr) return SPI_result;
  use_settings_for(*pg::items<CachedPlanSource>(SPI_plan_get_plan_sources(plan)).front());
  return pg::call([&] { return SPI_execute_plan(plan, nullptr, nullptr, false, 0); });
}

}  // namespace streams::apply
