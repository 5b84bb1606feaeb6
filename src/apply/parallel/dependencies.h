// Which changes of a group of transactions must wait for earlier groups, while those are applied at the same time.
#pragma once

#include <array>
#include <cstdint>
#include <vector>

namespace streams::apply {

// Groups are numbered from 1, in source order.
using GroupNumber = std::uint64_t;

inline constexpr GroupNumber kMaxOpenGroups = 64;

// What one change touches.
struct Claim {
  enum class Kind : std::uint8_t {
    // The rows with these keys.
    Rows,
    // A new row that no key names.
    Append,
    // Any row of its table.
    Table,
  };

  Kind kind = Kind::Table;
  // An index into Footprint::tables.
  std::uint32_t table = 0;
  // Hashes, equal unless the change moves its row to another key.
  std::uint64_t old_key = 0;
  std::uint64_t new_key = 0;
};

// What one group touches.
struct Footprint {
  struct Table {
    std::uint32_t id = 0;
    // How the keys were hashed. Hashes of two shapes cannot be compared.
    std::uint64_t key_shape = 0;
    // Whether its changes keep their order inside the group even where their keys differ.
    bool keeps_order = false;
  };

  std::vector<Table> tables;
  std::vector<Claim> claims;
};

struct Dependencies {
  // The late changes depend on an earlier group. They wait until all groups up to this one have committed; 0 if there
  // are none.
  GroupNumber awaited = 0;
  // For each claim. The others can go first without changing the outcome.
  std::vector<bool> is_late;
};

// The last group to write each row and table. It has no pointers, so it can lie in shared memory. Keys that share a
// cell only make a change wait that need not.
class LastWriters {
 public:
  // Enter each group once, in order, one at a time. All up to `settled` have ended, and at most kMaxOpenGroups follow.
  Dependencies enter(GroupNumber group, GroupNumber settled, const Footprint& footprint);

 private:
  struct TableCell {
    GroupNumber last_writer = 0;
    GroupNumber last_owner = 0;
    std::uint64_t key_shape = 0;
  };

  static constexpr unsigned kRowBits = 21;
  static constexpr std::size_t kTableCells = 4093;

  std::uint16_t& row_cell(std::uint32_t table_id, std::uint64_t key);
  TableCell& table_cell(std::uint32_t table_id) { return tables_[table_id % kTableCells]; }
  std::vector<bool> owned_tables(GroupNumber settled, const Footprint& footprint);
  void write(GroupNumber group, const Footprint& footprint, const std::vector<bool>& is_owned);

  std::array<TableCell, kTableCells> tables_{};
  // The low bits of a group's number are enough, since few are open at once.
  std::array<std::uint16_t, std::size_t{1} << kRowBits> rows_{};
};

}  // namespace streams::apply
