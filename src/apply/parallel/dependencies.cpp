#include "apply/parallel/dependencies.h"

#include <algorithm>
#include <unordered_set>

namespace streams::apply {

std::uint16_t& LastWriters::row_cell(std::uint32_t table_id, std::uint64_t key) {
  constexpr std::uint64_t kSpreader = 0x9E3779B97F4A7C15;
  return rows_[(key + table_id * kSpreader) * kSpreader >> (64 - kRowBits)];
}

// A group needs a table to itself if keys cannot tell which of its rows the group touches.
std::vector<bool> LastWriters::owned_tables(GroupNumber settled, const Footprint& footprint) {
  std::vector<bool> is_owned;
  for (const Footprint::Table& table : footprint.tables) {
    const TableCell& cell = table_cell(table.id);
    is_owned.push_back(cell.last_writer > settled && cell.key_shape != table.key_shape);
  }
  for (const Claim& claim : footprint.claims) {
    if (claim.kind == Claim::Kind::Table) is_owned[claim.table] = true;
  }
  return is_owned;
}

Dependencies LastWriters::enter(GroupNumber group, GroupNumber settled, const Footprint& footprint) {
  const auto if_open = [&](GroupNumber other) { return other > settled && other < group ? other : 0; };
  const std::vector<bool> is_owned = owned_tables(settled, footprint);
  // What each table's changes wait for, from here on.
  std::vector<GroupNumber> floors;
  for (std::size_t i = 0; i < footprint.tables.size(); ++i) {
    const TableCell& cell = table_cell(footprint.tables[i].id);
    floors.push_back(if_open(is_owned[i] ? cell.last_writer : cell.last_owner));
  }

  Dependencies found;
  found.is_late.reserve(footprint.claims.size());
  // If a delayed change moves its row, later changes to both keys must be delayed too.
  std::unordered_set<const std::uint16_t*> moved;
  for (const Claim& claim : footprint.claims) {
    const Footprint::Table& table = footprint.tables[claim.table];
    GroupNumber awaited = floors[claim.table];
    if (claim.kind == Claim::Kind::Rows) {
      const std::array cells{&row_cell(table.id, claim.old_key), &row_cell(table.id, claim.new_key)};
      for (const std::uint16_t* cell : cells) {
        awaited = std::max(awaited, if_open(group - static_cast<std::uint16_t>(group - *cell)));
        if (!moved.empty() && moved.contains(cell)) awaited = std::max(awaited, found.awaited);
      }
      if (awaited != 0 && cells[0] != cells[1]) moved.insert(cells.begin(), cells.end());
    }
    if (table.keeps_order || is_owned[claim.table]) floors[claim.table] = awaited;
    found.awaited = std::max(found.awaited, awaited);
    found.is_late.push_back(awaited != 0);
  }
  write(group, footprint, is_owned);
  return found;
}

void LastWriters::write(GroupNumber group, const Footprint& footprint, const std::vector<bool>& is_owned) {
  for (std::size_t i = 0; i < footprint.tables.size(); ++i) {
    TableCell& cell = table_cell(footprint.tables[i].id);
    cell.last_writer = group;
    cell.key_shape = footprint.tables[i].key_shape;
    if (is_owned[i]) cell.last_owner = group;
  }
  for (const Claim& claim : footprint.claims) {
    if (claim.kind != Claim::Kind::Rows) continue;
    const std::uint32_t table_id = footprint.tables[claim.table].id;
    row_cell(table_id, claim.old_key) = row_cell(table_id, claim.new_key) = static_cast<std::uint16_t>(group);
  }
}

}  // namespace streams::apply
