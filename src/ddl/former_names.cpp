#include "pg/server.h"

#include "ddl/former_names.h"
#include "pg/catalog_access.h"

namespace streams::ddl {
namespace {

struct Row {
  Oid table = InvalidOid;
  std::string present_schema;
  format::TableName name;
};

// Only the systable functions may scan while an open transaction is being decoded.
template <typename Visit>
void for_each_row(Visit&& visit) {
  Relation table = pg::call([] { return pg::open_own_table("former_name", AccessShareLock); });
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

std::vector<format::TableName> former_names_of(std::span<const Oid> tables, std::span<const format::TableName> names) {
  std::set<format::TableName> found;
  for_each_row([&](const Row& row) {
    if (std::ranges::count(tables, row.table) > 0) found.insert(row.name);
    for (const format::TableName& name : names) {
      if (!OidIsValid(row.table) && name.schema == row.present_schema) found.insert({row.name.schema, name.name});
    }
  });
  for (const format::TableName& name : names) found.erase(name);
  return {found.begin(), found.end()};
}

}  // namespace streams::ddl
