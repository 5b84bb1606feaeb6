#include "pg/server.h"

#include "pg/unique_keys.h"

#include "pg/compat.h"
#include "pg/function.h"
#include "pg/catalog_scan.h"
#include "pg/commands.h"

namespace streams::pg {

namespace {

// Best first. `table` is an open relation or an OID.
template <typename Table>
std::vector<UniqueKey> unique_keys_among(std::span<const Oid> indexes, Table table) {
  std::map<std::tuple<bool, bool, int, std::string>, UniqueKey> ranked;
  for (const Oid id : indexes) {
    HeapTuple row = call([&] { return SearchSysCacheCopy1(INDEXRELID, ObjectIdGetDatum(id)); });
    if (row == nullptr) continue;
    const auto& index = *reinterpret_cast<Form_pg_index>(GETSTRUCT(row));
    const std::span numbers(index.indkey.values, index.indnkeyatts);
    const auto is_usable = [&](int number) {
      return number > 0 && call([&] { return is_never_null(table, number - 1); });
    };
    if (!index.indisunique || !index.indisvalid || !heap_attisnull(row, Anum_pg_index_indpred, nullptr) ||
        !std::ranges::all_of(numbers, is_usable)) {
      continue;
    }
    const char* name = call([&] { return get_rel_name(id); });
    if (name == nullptr) continue;
    UniqueKey& key = ranked[{!index.indisprimary, !index.indisreplident, index.indnkeyatts, name}];
    key = {id, name, {}, !index.indimmediate};
    for (const int number : numbers) key.attributes.push_back(number - 1);
  }
  std::vector<UniqueKey> keys;
  keys.reserve(ranked.size());
  for (auto& entry : ranked) keys.push_back(std::move(entry.second));
  return keys;
}

}  // namespace

std::optional<UniqueKey> unique_key_within(Relation table, std::span<const int> attributes) {
  const auto is_given = [&](int attribute) { return std::ranges::count(attributes, attribute) > 0; };
  for (UniqueKey& key : unique_keys_among(oids_in(call([&] { return RelationGetIndexList(table); })), table)) {
    if (!key.is_deferrable && std::ranges::all_of(key.attributes, is_given)) return std::move(key);
  }
  return std::nullopt;
}

// unique_keys(table): the rank of each, its index's name and its columns. It takes no lock on the table.
STREAMS_FUNCTION(unique_keys) {
  const Oid table = PG_GETARG_OID(0);
  std::vector<Oid> indexes;
  for_each_catalog_row(IndexRelationId, IndexIndrelidIndexId, Anum_pg_index_indrelid, table,
                       [&](HeapTuple row, TupleDesc) {
                         indexes.push_back(reinterpret_cast<Form_pg_index>(GETSTRUCT(row))->indexrelid);
                       });
  ResultSet result(fcinfo);
  std::int32_t rank = 0;
  for (const UniqueKey& key : unique_keys_among(indexes, table)) {
    std::vector<std::string> columns;
    columns.reserve(key.attributes.size());
    for (const int i : key.attributes)
      columns.emplace_back(call([&] { return get_attname(table, static_cast<AttrNumber>(i + 1), false); }));
    result.add({++rank, key.index_name, columns});
  }

  return kVoid;
}

}  // namespace streams::pg
