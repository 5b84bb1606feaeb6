#include "pg/server.h"

#include "apply/transaction/blocked_rows.h"

#include "pg/memory.h"
#include "pg/own_row.h"
#include "pg/query.h"

namespace streams::apply {

Failure BlockedRows::Hit::failure() const {
  return {sqlstate::kNotReady, cat("queued behind transaction ", error_id, ", which touches the same rows"),
          "Execute or delete that transaction first; apply_adm.execute_all_errors takes them in order."};
}

const queries::TableBlock& BlockedRows::block_on(const Touched& touched) {
  const auto [entry, is_new] = tables_.try_emplace({touched.table, touched.shape});
  if (is_new) entry->second = queries::block_on_table(touched.table, touched.shape);
  return entry->second;
}

void BlockedRows::gather(const format::Change& change, std::span<const format::TableName> names) {
  if (!has_errors_) {
    pg::OwnRow first("apply_error", "apply_error_of_process", {{"process_id", apply_id_}});
    has_errors_ = first.exists();
    first.close();
  }
  if (!*has_errors_ || table_hit_) return;
  const std::size_t index = noted_++;
  const Touched touched = keys_.of(change, names);
  const queries::TableBlock& block = block_on(touched);
  if (block.error_id) table_hit_ = {index, *block.error_id};
  for (const auto& row : touched.rows) {
    if (!row || !block.has_rows) continue;
    rows_.push_back(*row);
    row_indexes_.push_back(index);
  }
}

std::optional<BlockedRows::Hit> BlockedRows::first_blocked() {
  std::optional<Hit> hit = std::exchange(table_hit_, std::nullopt);
  noted_ = 0;
  if (rows_.empty()) return hit;
  const pg::Arena memory;
  const pg::MemoryScope scope(memory);
  if (const auto row = queries::first_blocked_row(rows_)) hit = {row_indexes_[row->place - 1], row->error_id};
  rows_.clear();
  row_indexes_.clear();
  return hit;
}

}  // namespace streams::apply
