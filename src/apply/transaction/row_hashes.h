// Hashes that tell whether two changes touch one row. They are stored, so they must never depend on the process.
#pragma once

#include "format/lcr.h"
#include "pg/datum.h"

namespace streams::errors {

// The shape of a change that cannot be pinned to rows.
inline constexpr std::int64_t kWholeTable = 0;

// What a change touches. Rows' hashes compare only under one shape, which stands for the key's columns and types.
struct Touched {
  std::int64_t table = 0;
  std::int64_t shape = kWholeTable;
  // Two if the change gives its row another key.
  std::array<std::optional<std::int64_t>, 2> rows{};
};

// For one transaction, since it asks the catalog once for each table.
class RowKeys {
 public:
  explicit RowKeys(std::int32_t apply_id) : apply_id_(apply_id) {}

  // `names` are those under which the change's table may exist here.
  Touched of(const core::Change& change, std::span<const core::TableName> names);

 private:
  struct Key {
    std::int64_t table = 0;
    std::int64_t shape = kWholeTable;
    std::vector<std::size_t> columns;
  };

  Key key_of(const core::Table& table, std::span<const core::TableName> names);
  std::optional<std::int64_t> hash_row(const Key& key, std::span<const core::Value> row,
                                       std::span<const core::Value> earlier_row);
  std::int64_t hash(std::int64_t seed, std::string_view bytes);

  std::int32_t apply_id_;
  std::unordered_map<std::uint32_t, Key> keys_;
  std::string buffer_;
};

// As a bigint[], in the current memory context.
pg::Argument hash_array(std::span<const std::int64_t> hashes);

}  // namespace streams::errors
