#pragma once

#include "apply/transaction/row_hashes.h"

namespace streams::errors {

// Finds the changes that touch a row of a transaction in the error queue. Applying one would let a later retry bring
// back older values, so its transaction has to wait behind. For one local transaction.
class HeldRows {
 public:
  struct Hit {
    // Among the changes noted since the last look, from zero.
    std::size_t index;
    std::int64_t error_id;

    Failure failure() const;
  };

  explicit HeldRows(std::int32_t apply_id) : apply_id_(apply_id), keys_(apply_id) {}

  void note(const core::Change& change, std::span<const core::TableName> names) {
    if (has_errors_.value_or(true)) gather(change, names);
  }

  // The first of the changes noted since the last look that is held.
  std::optional<Hit> look();

 private:
  struct TableHold {
    // A transaction that holds every row, as far as one shape of key can tell.
    std::optional<std::int64_t> error_id;
    bool has_rows = false;
  };

  void gather(const core::Change& change, std::span<const core::TableName> names);
  const TableHold& hold_on(const Touched& touched);

  std::int32_t apply_id_;
  RowKeys keys_;
  std::optional<bool> has_errors_;
  std::map<std::pair<std::int64_t, std::int64_t>, TableHold> tables_;
  std::size_t noted_ = 0;
  std::optional<Hit> table_hit_;
  // The rows to look up, and the change that each belongs to.
  std::vector<std::int64_t> rows_;
  std::vector<std::size_t> row_indexes_;
};

}  // namespace streams::errors
