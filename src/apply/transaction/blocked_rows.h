#pragma once

#include "apply/transaction/row_hashes.h"
#include "apply/queries.h"

namespace streams::apply {

// Finds the changes that touch a row of a transaction in the error queue. If one were applied, executing the queued
// transaction later would bring back older values, so it must be queued too. For one local transaction.
class BlockedRows {
 public:
  struct Hit {
    // Among the changes noted since the last first_blocked(), from zero.
    std::size_t index;
    std::int64_t error_id;

    Failure failure() const;
  };

  explicit BlockedRows(std::int32_t apply_id) : apply_id_(apply_id), keys_(apply_id) {}

  void note(const format::Change& change, std::span<const format::TableName> names) {
    if (has_errors_.value_or(true)) gather(change, names);
  }

  // Looks up the changes noted since the last call, and returns the first that is blocked.
  std::optional<Hit> first_blocked();

 private:
  void gather(const format::Change& change, std::span<const format::TableName> names);
  const queries::TableBlock& block_on(const Touched& touched);

  std::int32_t apply_id_;
  RowHashes keys_;
  std::optional<bool> has_errors_;
  std::map<std::pair<std::int64_t, std::int64_t>, queries::TableBlock> tables_;
  std::size_t noted_ = 0;
  std::optional<Hit> table_hit_;
  // The rows to look up, and the change that each belongs to.
  std::vector<std::int64_t> rows_;
  std::vector<std::size_t> row_indexes_;
};

}  // namespace streams::apply
