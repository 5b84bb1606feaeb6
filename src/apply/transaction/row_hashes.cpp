#include "pg/server.h"

#include "apply/transaction/row_hashes.h"

#include "pg/names.h"
#include "apply/queries.h"

namespace streams::apply {
namespace {

// The shape of any other key is odd.
constexpr std::int64_t kStamped = 2;

std::set<std::string> local_key(std::span<const format::TableName> names) {
  for (const format::TableName& name : names) {
    const std::vector<std::string> key = queries::local_key(name);
    if (!key.empty()) return {key.begin(), key.end()};
  }
  return {};
}

// By name, so that the order of the columns does not matter. Where the source names no key, the one here serves.
std::map<std::string, std::size_t> key_columns(const format::Table& table, std::span<const format::TableName> names) {
  const bool has_own_key = !table.logs_whole_rows && std::ranges::any_of(table.columns, &format::Column::is_key);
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
std::int64_t RowHashes::hash(std::int64_t seed, std::string_view bytes) {
  buffer_.assign(VARHDRSZ, '\0').append(bytes);
  SET_VARSIZE(buffer_.data(), buffer_.size());
  return DatumGetInt64(pg::call(
      [&] { return DirectFunctionCall2(hashvarlenaextended, PointerGetDatum(buffer_.data()), Int64GetDatum(seed)); }));
}

RowHashes::Key RowHashes::key_of(const format::Table& table, std::span<const format::TableName> names) {
  // Partitions count as one table, since rows move among them.
  const format::TableName root = pg::local_lineage(table).back();
  Key key;
  key.table = hash(hash(apply_id_, root.schema), root.name);
  if (table.is_ddl) return key;
  key.is_stamped = !names.empty() && queries::is_stamped(apply_id_, names.front());
  std::string shape = table.encoding;
  std::vector<std::size_t> columns;
  for (const auto& [name, index] : key_columns(table, names)) {
    const format::Column& column = table.columns[index];
    shape += cat(",", name, " ", column.type, column.is_binary ? " binary" : " text");
    columns.push_back(index);
  }
  key.columns = format::RowKey(columns);
  if (!columns.empty()) key.shape = (hash(0, shape) & std::numeric_limits<std::int64_t>::max()) | 1;
  return key;
}

Touched RowHashes::of(const format::Change& change, std::span<const format::TableName> names) {
  auto known = keys_.find(change.table->id());
  if (known == keys_.end()) known = keys_.emplace(change.table->id(), key_of(*change.table, names)).first;
  const Key& key = known->second;
  if (key.is_stamped) return {.table = key.table, .shape = kStamped};
  const auto ids = key.columns.identify(change, key.table,
                                        [&](std::int64_t seed, std::string_view bytes) { return hash(seed, bytes); });
  if (!ids) return {.table = key.table};
  return {key.table, key.shape, {ids->before, ids->after == ids->before ? std::nullopt : std::optional(ids->after)}};
}

}  // namespace streams::apply
