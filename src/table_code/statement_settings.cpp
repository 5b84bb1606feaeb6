#include "pg/server.h"

#include "table_code/statement_settings.h"

#include "table_code/code_settings.h"
#include "table_code/setting_dependence.h"
#include "pg/commands.h"
#include "pg/identity.h"

extern "C" {
#include "parser/analyze.h"
}

namespace streams::table_code {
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
    case T_VacuumStmt: {
      List* tables = NIL;
      for (const VacuumRelation* table : pg::items<VacuumRelation>(pg::as<VacuumStmt>(statement)->rels))
        tables = lappend(tables, table->relation);
      return tables;
    }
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

// A definition's names are looked up while it runs, with the rights of the current user.
void use_settings_for_definition(Node* statement) {
  std::vector<CodeOwner> owners;
  for (const RangeVar* name : pg::items<RangeVar>(pg::call([&] { return tables_worked_on(statement); }))) {
    owners.push_back(pg::call([&] { return code_owner_by_name(name); }));
  }
  if (owners.empty()) return;
  // It may check rows as that user. The others run code only as the table's owner.
  if (IsA(statement, AlterTableStmt)) owners.push_back({GetUserId(), InvalidOid});
  use_code_settings(owners, pg::SettingEffect::Output);
  if (!IsA(statement, IndexStmt)) return;
  // No type of the owner's may pass for a built-in one, whose literals that user would read.
  pg::set_in_scope("search_path", cat("pg_catalog, ", namespace_search_path).c_str());
}

void use_path_for_query(Query* query) {
  List* tables = NIL;
  pg::call([&] {
    List* functions = NIL;
    bool has_row_security = false;
    extract_query_dependencies(pg::as<Node>(query), &tables, &functions, &has_row_security);
  });
  std::vector<CodeOwner> owners;
  for (const Oid id : pg::oids_in(tables)) {
    const FormData_pg_class* table = pg::call([&] { return class_row_of(id); });
    if (table != nullptr && (table->relhastriggers || dependence_of_tree(id) != Dependence::None)) {
      owners.push_back({table->relowner, table->relnamespace});
    }
  }
  if (!owners.empty()) use_code_path(owners);
}

// The text that is waiting to be analysed, if any.
const char* awaited_text = nullptr;
post_parse_analyze_hook_type next_analysis_hook = nullptr;

// A prepared statement would be analysed again under the new path, where the owner could supply its functions.
void after_analysis(ParseState* state, Query* query, JumbleState* jumble) {
  if (next_analysis_hook != nullptr) next_analysis_hook(state, query, jumble);
  if (awaited_text == nullptr || state->p_sourcetext != awaited_text) return;
  awaited_text = nullptr;
  pg::entry([&] {
    query->utilityStmt != nullptr ? use_settings_for_definition(query->utilityStmt) : use_path_for_query(query);
  });
}

}  // namespace

int execute_with_code_settings(const char* sql) {
  static bool is_hooked = false;
  if (!std::exchange(is_hooked, true)) next_analysis_hook = std::exchange(post_parse_analyze_hook, after_analysis);
  // Of several statements, the later ones would be analysed under the first one's settings.
  const bool is_single = pg::call([&] { return list_length(raw_parser(sql, RAW_PARSE_DEFAULT)); }) == 1;
  awaited_text = is_single ? sql : nullptr;
  try {
    return pg::call([&] { return SPI_execute(sql, false, 0); });
  } catch (...) {
    awaited_text = nullptr;
    throw;
  }
}

}  // namespace streams::table_code
