#include "pg/server.h"

#include "apply/transaction/row_hashes.h"

#include "pg/names.h"
#include "pg/query.h"

namespace streams::errors {
namespace {

std::set<std::string> local_key(std::span<const core::TableName> names) {
  std::set<std::string> key;
  for (const core::TableName& name : names) {
    for (auto& [column] :
         pg::query<std::string>("SELECT unnest(streams_catalog.row_key($1, $2))", name.schema, name.name)) {
      key.insert(std::move(column));
    }
    if (!key.empty()) break;
  }
  return key;
}

// By name, so that the order of the columns does not matter. Where the source names no key, the one here serves.
std::map<std::string, std::size_t> key_columns(const core::Table& table, std::span<const core::TableName> names) {
  const bool has_own_key = !table.logs_whole_rows && std::ranges::any_of(table.columns, &core::Column::is_key);
  const std::set<std::string> wanted = has_own_key ? std::set<std::string>() : local_key(names);
  std::map<std::string, std::size_t> columns;
  for (std::size_t i = 0; i < table.columns.size(); ++i) {
    std::string name = pg::local_name(table.columns[i].name, pg::encoding_of(table));
    if (has_own_key ? table.columns[i].is_key : wanted.contains(name)) columns.emplace(std::move(name), i);
  }
  if (columns.size() < wanted.size()) columns.clear();
  return columns;
}

}  // namespace

// The server's own hash of bytes, which its hash indexes store too.
std::int64_t RowKeys::hash(std::int64_t seed, std::string_view bytes) {
  buffer_.assign(VARHDRSZ, '\0').append(bytes);
  SET_VARSIZE(buffer_.data(), buffer_.size());
  return DatumGetInt64(pg::call(
      [&] { return DirectFunctionCall2(hashvarlenaextended, PointerGetDatum(buffer_.data()), Int64GetDatum(seed)); }));
}

RowKeys::Key RowKeys::key_of(const core::Table& table, std::span<const core::TableName> names) {
  // Partitions count as one table, since rows move among them.
  const core::TableName root = pg::local_lineage(table).back();
  Key key;
  key.table = hash(hash(apply_id_, root.schema), root.name);
  if (table.is_ddl) return key;
  std::string shape = table.encoding;
  for (const auto& [name, index] : key_columns(table, names)) {
    const core::Column& column = table.columns[index];
    shape += cat(",", name, " ", column.type, column.is_binary ? " binary" : " text");
    key.columns.push_back(index);
  }
  if (!key.columns.empty()) key.shape = (hash(0, shape) & std::numeric_limits<std::int64_t>::max()) | 1;
  return key;
}

std::optional<std::int64_t> RowKeys::hash_row(const Key& key, std::span<const core::Value> row,
                                              std::span<const core::Value> earlier_row) {
  std::int64_t result = key.table;
  for (const std::size_t column : key.columns) {
    const core::Value& value = row[column].is_known() || earlier_row.empty() ? row[column] : earlier_row[column];
    if (!value.is_known()) return std::nullopt;
    result = hash(result, value.bytes());
  }
  return result;
}

Touched RowKeys::of(const core::Change& change, std::span<const core::TableName> names) {
  auto known = keys_.find(change.table->id());
  if (known == keys_.end()) known = keys_.emplace(change.table->id(), key_of(*change.table, names)).first;
  const Key& key = known->second;
  const Touched whole{.table = key.table};
  if (key.shape == kWholeTable || (change.old_row.empty() && change.new_row.empty())) return whole;

  const auto before = hash_row(key, change.old_row.empty() ? change.new_row : change.old_row, {});
  const auto after =
      change.old_row.empty() || change.new_row.empty() ? before : hash_row(key, change.new_row, change.old_row);
  if (!before || !after) return whole;
  return {key.table, key.shape, {before, after == before ? std::nullopt : after}};
}

pg::Argument hash_array(std::span<const std::int64_t> hashes) {
  std::vector<Datum> elements;
  elements.reserve(hashes.size());
  for (const std::int64_t hash : hashes) elements.push_back(Int64GetDatum(hash));
  pg::Argument array(false);
  array.type = INT8ARRAYOID;
  array.value = pg::call([&] {
    return PointerGetDatum(construct_array(elements.data(), static_cast<int>(elements.size()), INT8OID,
                                           sizeof(std::int64_t), true, TYPALIGN_DOUBLE));
  });
  return array;
}

}  // namespace streams::errors
