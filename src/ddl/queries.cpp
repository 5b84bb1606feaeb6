#include "pg/server.h"

#include "ddl/queries.h"

#include "ddl/subject.h"
#include "tag/session_tag.h"

namespace streams::ddl {
namespace {

template <typename Visit>
void query_now(const char* sql, std::initializer_list<pg::Argument> arguments, std::uint64_t limit, Visit&& visit) {
  static std::unordered_map<const char*, SPIPlanPtr> plans;
  SPIPlanPtr& plan = plans[sql];
  std::vector<Oid> types;
  std::vector<Datum> values;
  for (const pg::Argument& argument : arguments) {
    types.push_back(argument.type);
    values.push_back(argument.value);
  }
  with_catalog_rights([&] {
    const SPITupleTable* rows = pg::call([&] {
      SPI_connect();
      if (plan == nullptr) {
        SPIPlanPtr prepared = SPI_prepare(sql, static_cast<int>(types.size()), types.data());
        SPI_keepplan(prepared);
        plan = prepared;
      }
      SPI_execute_snapshot(plan, values.data(), nullptr, GetLatestSnapshot(), InvalidSnapshot, true, false,
                           static_cast<long>(limit));
      return SPI_tuptable;
    });
    for (std::uint64_t i = 0; i < rows->numvals; ++i) visit(rows->vals[i], rows->tupdesc);
    pg::call([] { SPI_finish(); });
  });
}

pg::Argument array_of(const Subject& subject, std::string core::TableName::*part) {
  std::vector<Datum> elements;
  for (const auto* names : {&subject.names, &subject.former_names}) {
    for (const core::TableName& name : *names) elements.push_back(pg::Argument(name.*part).value);
  }
  pg::Argument array(false);
  array.type = TEXTARRAYOID;
  array.value = pg::call([&] {
    return PointerGetDatum(
        construct_array(elements.data(), static_cast<int>(elements.size()), TEXTOID, -1, false, TYPALIGN_INT));
  });
  return array;
}

bool is_captured(const Subject& subject, const char* kind, bool is_tagged) {
  return !subject.is_local && holds_now("SELECT WHERE streams_catalog.may_be_captured($1, $2, $3, $4)",
                                        {kind, array_of(subject, &core::TableName::schema),
                                         array_of(subject, &core::TableName::name), is_tagged});
}

}  // namespace

Relation open_own_table(const char* name, LOCKMODE lock) {
  const Oid id = get_relname_relid(name, get_namespace_oid("streams_catalog", true));
  Relation table = OidIsValid(id) ? try_table_open(id, lock) : nullptr;
  // The extension may have been dropped, and the name taken by somebody else.
  if (table == nullptr || superuser_arg(table->rd_rel->relowner)) return table;
  table_close(table, lock);
  return nullptr;
}

bool has_own_table(const char* name) {
  return pg::call([&] {
    Relation table = open_own_table(name, AccessShareLock);
    if (table != nullptr) table_close(table, AccessShareLock);
    return table != nullptr;
  });
}

bool holds_now(const char* sql, std::initializer_list<pg::Argument> arguments) {
  bool holds = false;
  query_now(sql, arguments, 1, [&](HeapTuple /*row*/, TupleDesc /*shape*/) { holds = true; });
  return holds;
}

std::vector<Oid> oids_now(const char* sql, std::initializer_list<pg::Argument> arguments) {
  std::vector<Oid> ids;
  query_now(sql, arguments, 0,
            [&](HeapTuple row, TupleDesc shape) { pg::read_column(row, shape, 1, ids.emplace_back()); });
  return ids;
}

std::string text_now(const char* sql, std::initializer_list<pg::Argument> arguments) {
  std::string text;
  query_now(sql, arguments, 1, [&](HeapTuple row, TupleDesc shape) { pg::read_column(row, shape, 1, text); });
  return text;
}

std::vector<Oid> descendants_of(Oid table, LOCKMODE lock) {
  return pg::oids_in(pg::call([&] { return find_all_inheritors(table, lock, nullptr); }));
}

std::string oid_array(std::span<const Oid> ids) {
  std::string elements;
  for (const Oid id : ids) elements += cat(elements.empty() ? "" : ",", id);
  return cat("{", elements, "}");
}

bool has_captures() {
  return OidIsValid(pg::call([] { return get_extension_oid("pg_streams", true); })) &&
         holds_now("SELECT FROM streams_catalog.capture UNION ALL SELECT FROM streams_catalog.build");
}

bool may_get_earlier_rules() {
  return holds_now(
      "SELECT FROM streams_catalog.build UNION ALL SELECT FROM streams_catalog.capture WHERE backdates_rules");
}

bool is_ddl_captured(const Subject& subject) { return is_captured(subject, "DDL", tag::is_set()); }

bool are_rows_captured(const Subject& subject) { return is_captured(subject, "DML", false); }

bool has_ddl_rules() {
  return holds_now(R"(SELECT FROM streams_catalog.capture_scope
                      WHERE rule_type IS DISTINCT FROM 'DML' AND NOT is_negative AND (include_tagged_lcr OR NOT $1))",
                   {tag::is_set()});
}

}  // namespace streams::ddl
