// Hashes that tell whether two changes touch one row. They are stored, so they must never depend on the process.
#pragma once

#include "format/lcr.h"
#include "pg/datum.h"
#include "format/row_key.h"

namespace streams::apply {

// The shape of a change that names no row, and so may touch any.
inline constexpr std::int64_t kWholeTable = 0;

// What a change touches. Rows' hashes compare only under one shape, which stands for the key's columns and types.
struct Touched {
  std::int64_t table = 0;
  std::int64_t shape = kWholeTable;
  // Two if the change gives its row another key.
  std::array<std::optional<std::int64_t>, 2> rows{};
};

// For one transaction, since it asks the catalog once for each table.
class RowHashes {
 public:
  explicit RowHashes(std::int32_t apply_id) : apply_id_(apply_id) {}

  // `names` are those under which the change's table may exist here.
  Touched of(const format::Change& change, std::span<const format::TableName> names);

 private:
  struct Key {
    std::int64_t table = 0;
    std::int64_t shape = kWholeTable;
    format::RowKey columns;
    // Its changes give the same rows in any order, so they wait only for DDL.
    bool is_stamped = false;
  };

  Key key_of(const format::Table& table, std::span<const format::TableName> names);

  std::int64_t hash(std::int64_t seed, std::string_view bytes);

  std::int32_t apply_id_;
  std::unordered_map<std::uint32_t, Key> keys_;
  std::string buffer_;
};

}  // namespace streams::apply
