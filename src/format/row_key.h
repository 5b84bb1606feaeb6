// Which row a change is about.
//
// Merging updates, sorting a group, parallel apply and the error queue all have to tell whether two changes touch one
// row, without reading the table. Each reduces the key's bytes to a number in its own way, but which values those are,
// and when a change names no row, is decided only here.
#pragma once

#include <bit>
#include <functional>
#include <optional>
#include <utility>
#include <algorithm>

#include "format/lcr.h"

namespace streams::format {

// The row before and after the change. They are equal unless an update gives it another key.
template <typename Id>
struct RowIds {
  Id before;
  Id after;
};

// Quick, and the same in all processes of one server. It must not be stored.
inline std::uint64_t mix_hash(std::uint64_t hash, std::string_view bytes) {
  return std::rotl(hash, 23) * 31 + std::hash<std::string_view>{}(bytes);
}

class RowKey {
 public:
  RowKey() = default;
  // Places in the description of the changes' table.
  explicit RowKey(std::vector<std::size_t> columns) : columns_(std::move(columns)) {}

  const std::vector<std::size_t>& columns() const { return columns_; }

  // Runs `id = fold(id, bytes)` over the key's values. Empty if the change names no row: the key has no columns, the
  // change has no rows, or a value was not logged.
  template <typename Id, typename Fold>
  std::optional<RowIds<Id>> identify(const Change& change, Id seed, Fold&& fold) const {
    if (columns_.empty() || (change.old_row.empty() && change.new_row.empty())) return std::nullopt;
    const bool has_both = change.has_both_rows();
    RowIds<Id> ids{seed, seed};
    for (const std::size_t column : columns_) {
      const Value& before = change.key_value(column);
      if (!before.is_known()) return std::nullopt;
      ids.before = fold(ids.before, before.bytes());
      if (has_both)
        ids.after = fold(ids.after, (change.new_row[column].is_known() ? change.new_row[column] : before).bytes());
    }
    if (!has_both) ids.after = ids.before;
    return ids;
  }

  std::optional<RowIds<std::uint64_t>> hash(const Change& change) const {
    return identify(change, std::uint64_t{0}, mix_hash);
  }

  // Whether an update may give its row another key. Only a change of the key logs an old row, unless rows are logged
  // whole.
  bool may_move(const Change& change) const {
    const auto differs = [&](std::size_t i) { return change.old_row[i] != change.new_row[i]; };
    return change.has_both_rows() && (!change.table->logs_whole_rows || std::ranges::any_of(columns_, differs));
  }

  // The key's first eight bytes. Sorting by them keeps one row's changes together, and mostly follows the index. Empty
  // also for a change that may move its row, which has no one place in that order.
  std::optional<std::uint64_t> sort_prefix(const Change& change) const {
    struct Prefix {
      std::uint64_t bits;
      std::size_t length;
    };
    const auto append = [](Prefix prefix, std::string_view bytes) {
      for (const char byte : bytes.substr(0, sizeof prefix.bits - prefix.length)) {
        prefix.bits |= std::uint64_t{static_cast<std::uint8_t>(byte)} << (56 - 8 * prefix.length++);
      }
      return prefix;
    };
    const auto ids = may_move(change) ? std::nullopt : identify(change, Prefix{0, 0}, append);
    return ids ? std::optional(ids->before.bits) : std::nullopt;
  }

 private:
  std::vector<std::size_t> columns_;
};

}  // namespace streams::format
