#include "pg/server.h"

#include "ddl/former_names.h"

#include "ddl/queries.h"

namespace streams::ddl {
namespace {

struct Row {
  Oid table = InvalidOid;
  std::string present_schema;
  core::TableName name;
};

// Only the systable functions may scan while an open transaction is being decoded.
template <typename Visit>
void for_each_row(Visit&& visit) {
  Relation table = pg::call([] { return open_own_table("former_name", AccessShareLock); });
  if (table == nullptr) return;
  SysScanDesc scan = pg::call([&] { return systable_beginscan(table, InvalidOid, false, nullptr, 0, nullptr); });
  while (HeapTuple tuple = pg::call([&] { return systable_getnext(scan); })) {
    Row row;
    pg::read_column(tuple, RelationGetDescr(table), 1, row.table);
    pg::read_column(tuple, RelationGetDescr(table), 2, row.present_schema);
    pg::read_column(tuple, RelationGetDescr(table), 3, row.name.schema);
    pg::read_column(tuple, RelationGetDescr(table), 4, row.name.name);
    visit(row);
  }
  pg::call([&] {
    systable_endscan(scan);
    table_close(table, AccessShareLock);
  });
}

}  // namespace

std::vector<core::TableName> former_names_of(std::span<const Oid> tables, std::span<const core::TableName> names) {
  std::set<core::TableName> found;
  for_each_row([&](const Row& row) {
    if (std::ranges::count(tables, row.table) > 0) found.insert(row.name);
    for (const core::TableName& name : names) {
      if (!OidIsValid(row.table) && name.schema == row.present_schema) found.insert({row.name.schema, name.name});
    }
  });
  for (const core::TableName& name : names) found.erase(name);
  return {found.begin(), found.end()};
}

void add_former_name(Oid table, const core::TableName& name) {
  with_catalog_rights([&] {
    pg::execute("INSERT INTO streams_catalog.former_name VALUES ($1, NULL, $2, $3)", table, name.schema, name.name);
  });
}

// Its tables keep their whole names, since a table rule must find one that is renamed later.
void add_former_schema_name(Oid schema, const std::string& name) {
  with_catalog_rights([&] {
    pg::execute(R"(INSERT INTO streams_catalog.former_name
                   SELECT NULL, $2, $2, ''
                   UNION ALL
                   SELECT oid, NULL, $2, relname FROM pg_class WHERE relnamespace = $1 AND relkind IN ('r', 'p'))",
                schema, name);
  });
}

void follow_schema_rename(const std::string& name, const std::string& new_name) {
  with_catalog_rights([&] {
    pg::execute("UPDATE streams_catalog.former_name SET present_schema = $2 WHERE present_schema = $1", name, new_name);
  });
}

}  // namespace streams::ddl
