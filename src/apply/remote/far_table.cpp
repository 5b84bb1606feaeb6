#include "pg/server.h"

#include "apply/remote/far_table.h"

#include "apply/mapping/oracle_numbers.h"
#include "apply/remote/conditions.h"
#include "apply/remote/position.h"
#include "base/text.h"
#include "pg/commands.h"
#include "pg/names.h"
#include "pg/partitions.h"

namespace streams::apply::remote {
namespace {

constexpr std::size_t kMostCached = 20'000;

// A copy decodes each range anew, so these go by a description's bytes, and not by its id.
std::unordered_map<std::string, std::shared_ptr<FarTable>> cached;
std::uint64_t cached_generation = 0;

queries::TableRequest request_for(const format::Table& source, std::span<const format::TableName> names) {
  queries::TableRequest request{names, pg::local_lineage(source).front(), {}, {}};
  for (const format::Column& column : source.columns) {
    request.columns.push_back(pg::local_name(column.name, pg::encoding_of(source)));
    if (column.is_key) request.logged_columns.push_back(request.columns.back());
  }
  return request;
}

}  // namespace

std::string quoted_name_of(const format::TableName& name) {
  return cat(pg::quoted(name.schema), ".", pg::quoted(name.name));
}

std::size_t level_of(const format::TableName& name, std::span<const format::TableName> lineage) {
  const auto found = std::ranges::find(lineage, name);
  return found == lineage.end() ? 0 : found - lineage.begin();
}

std::shared_ptr<FarTable> FarTable::of(const ApplyContext& context, const format::Table& source,
                                       std::span<const format::TableName> names,
                                       const std::function<void()>& before_asking) {
  const std::uint64_t generation = transaction_at(context.far_end.value()).generation();
  if (std::exchange(cached_generation, generation) != generation || cached.size() >= kMostCached) forget_all();
  const std::string key = cat(names.front(), " ", source.encoded());
  if (const auto known = cached.find(key); known != cached.end()) return known->second;
  before_asking();
  auto table = std::make_shared<FarTable>(context, source, names);
  return cached[key] = table;
}

void FarTable::forget_all() { cached.clear(); }

FarTable::FarTable(const ApplyContext& context, const format::Table& source, std::span<const format::TableName> names)
    : is_key_whole_row(source.logs_whole_rows) {
  const queries::TableRequest request = request_for(source, names);
  facts = queries::describe_table(context.id, request);
  name = std::vector(names.begin(), names.end()).at(facts.place - 1);
  quoted_name = quoted_name_of(name);
  const link::JoinedTransaction& far = transaction_at(context.far_end.value());
  needs_recheck = facts.has_deferrable_index && far.is_replica();

  std::vector<bool> is_mapped(source.columns.size());
  std::vector<std::size_t> key;
  for (queries::ColumnFacts& column : std::exchange(facts.columns, {})) {
    is_mapped.at(column.place - 1) = true;
    const FarColumn& added = columns.emplace_back(std::move(column), source, far, memory_.context());
    if (added.is_key) key.push_back(added.source());
    is_key_whole_row = is_key_whole_row && (added.is_key || added.is_generated);
  }
  for (std::size_t i = 0; i < is_mapped.size(); ++i) {
    if (is_mapped[i] || source.columns[i].is_generated) continue;
    throw Failure(sqlstate::kUndefinedColumn, cat("table ", name, " has no column \"", request.columns[i], "\""),
                  cat("Add the column, of type ", pg::local_name(source.columns[i].type.name, pg::encoding_of(source)),
                      ", and retry the transaction."),
                  kUnknownColumn);
  }

  const auto is_comparable = [](const FarColumn& column) {
    return !column.is_key || (column.is_bytewise && column.is_lossless());
  };
  shortcuts = {.table_id = facts.id,
               .root_id = facts.id,
               .key = format::RowKey(key),
               .allows_merging = facts.allows_merging && !source.logs_whole_rows &&
                                 key.size() == request.logged_columns.size() &&
                                 std::ranges::all_of(columns, &FarColumn::is_lossless),
               .longest_hidden_value = facts.widest_index > 0 ? kAlwaysIndexableBytes / facts.widest_index : SIZE_MAX,
               .has_independent_rows = facts.has_independent_rows && std::ranges::all_of(columns, is_comparable),
               .numbers_rows = facts.numbers_rows};
  shortcuts.allows_sorting = shortcuts.allows_merging && shortcuts.has_independent_rows && !shortcuts.numbers_rows;
  if (!facts.is_key_unique) find_partition(source);
}

void FarTable::find_partition(const format::Table& source) {
  const std::vector<format::TableName> lineage = pg::local_lineage(source);
  const std::size_t level = level_of(name, lineage);
  if (level == 0 || source.truncated == format::TruncatedRows()) return;
  const format::TruncatedRows rows = pg::local_truncated_rows(source);
  const std::optional<std::string> condition =
      rows.has_other_values ? std::nullopt : sql_for_bounds(rows, lineage, level);
  partition_condition = condition.value_or("");
  is_partition_unknown = !condition;
}

}  // namespace streams::apply::remote
