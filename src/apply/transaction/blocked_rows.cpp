#include "pg/server.h"

#include "apply/transaction/blocked_rows.h"

#include "pg/memory.h"
#include "pg/own_row.h"
#include "pg/query.h"

namespace streams::errors {

Failure HeldRows::Hit::failure() const {
  return {sqlstate::kNotReady, cat("queued behind transaction ", error_id, ", which touches the same rows"),
          "Execute or delete that transaction first; apply_adm.execute_all_errors takes them in order."};
}

const HeldRows::TableHold& HeldRows::hold_on(const Touched& touched) {
  const auto [entry, is_new] = tables_.try_emplace({touched.table, touched.shape});
  if (is_new) {
    std::tie(entry->second.error_id, entry->second.has_rows) =
        pg::query<std::optional<std::int64_t>, bool>("SELECT * FROM streams_catalog.hold_on_table($1, $2)",
                                                     touched.table, touched.shape)
            .front();
  }
  return entry->second;
}

void HeldRows::gather(const core::Change& change, std::span<const core::TableName> names) {
  if (!has_errors_) {
    pg::OwnRow first("apply_error", "apply_error_of_process", {{"process_id", apply_id_}});
    has_errors_ = first.exists();
    first.close();
  }
  if (!*has_errors_ || table_hit_) return;
  const std::size_t index = noted_++;
  const Touched touched = keys_.of(change, names);
  const TableHold& hold = hold_on(touched);
  if (hold.error_id) table_hit_ = {index, *hold.error_id};
  for (const auto& row : touched.rows) {
    if (!row || !hold.has_rows) continue;
    rows_.push_back(*row);
    row_indexes_.push_back(index);
  }
}

std::optional<HeldRows::Hit> HeldRows::look() {
  std::optional<Hit> hit = std::exchange(table_hit_, std::nullopt);
  noted_ = 0;
  if (rows_.empty()) return hit;
  const pg::Arena memory;
  const pg::MemoryScope scope(memory);
  for (const auto& [place, error_id] :
       pg::query<std::uint64_t, std::int64_t>("SELECT * FROM streams_catalog.first_held_row($1)", hash_array(rows_))) {
    hit = {row_indexes_[place - 1], error_id};
  }
  rows_.clear();
  row_indexes_.clear();
  return hit;
}

}  // namespace streams::errors
