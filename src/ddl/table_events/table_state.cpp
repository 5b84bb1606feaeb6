#include "pg/server.h"

#include "ddl/table_events/table_state.h"

#include "ddl/queries.h"

extern "C" {
#include "catalog/pg_attrdef.h"
}

namespace streams::ddl {
namespace {

std::map<AttrNumber, ColumnState> columns_of(Oid table, AttrNumber count) {
  std::map<AttrNumber, ColumnState> columns;
  for (AttrNumber number = 1; number <= count; ++number) {
    HeapTuple row = pg::call([&] { return SearchSysCacheAttNum(table, number); });
    if (row == nullptr) continue;
    const auto& column = *reinterpret_cast<Form_pg_attribute>(GETSTRUCT(row));
    const bool is_generated = column.attgenerated != '\0';
    columns[number] = {NameStr(column.attname), column.atttypid, column.atttypmod,
                       is_generated ? pg::call([&] { return GetAttrDefaultOid(table, number); }) : InvalidOid};
    pg::call([&] { ReleaseSysCache(row); });
  }
  return columns;
}

}  // namespace

std::optional<TableState> state_of(Oid table) {
  HeapTuple row = pg::call([&] { return SearchSysCacheCopy1(RELOID, ObjectIdGetDatum(table)); });
  if (row == nullptr) return {};
  const auto& entry = *reinterpret_cast<Form_pg_class>(GETSTRUCT(row));
  const bool is_table = entry.relkind == RELKIND_RELATION || entry.relkind == RELKIND_PARTITIONED_TABLE;
  if (!is_table || entry.relpersistence == RELPERSISTENCE_TEMP) return {};
  std::optional<Subject> subject = subject_of_relation(table);
  if (!subject || subject->is_local) return {};
  return TableState{
      .subject = std::move(*subject),
      .parent = entry.relispartition ? pg::call([&] { return get_partition_parent(table, true); }) : InvalidOid,
      .file = entry.relfilenode,
      .is_unlogged = entry.relkind == RELKIND_RELATION && entry.relpersistence == RELPERSISTENCE_UNLOGGED,
      .columns = columns_of(table, entry.relnatts)};
}

std::vector<Oid> tree_of(Oid table) { return OidIsValid(table) ? descendants_of(table, NoLock) : std::vector<Oid>(); }

bool may_have_rows(Oid table) {
  const auto has_pages = [](Oid id) {
    return pg::call([&] {
      Relation open = get_rel_relkind(id) == RELKIND_RELATION ? try_table_open(id, AccessShareLock) : nullptr;
      if (open == nullptr) return false;
      const bool has_any = RelationGetNumberOfBlocks(open) > 0;
      table_close(open, AccessShareLock);
      return has_any;
    });
  };
  const bool is_partitioned = pg::call([&] { return get_rel_relkind(table); }) == RELKIND_PARTITIONED_TABLE;
  return is_partitioned ? std::ranges::any_of(tree_of(table), has_pages) : has_pages(table);
}

}  // namespace streams::ddl
