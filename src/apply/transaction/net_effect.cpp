#include "apply/transaction/net_effect.h"

#include <algorithm>
#include <functional>
#include <utility>

namespace streams::apply {
namespace {

bool can_merge(const format::Change& earlier, const format::Change& later, std::size_t longest_hidden) {
  if (earlier.command == format::Command::Delete) return false;
  for (std::size_t i = 0; i < later.new_row.size(); ++i) {
    const format::Value& before = earlier.new_row[i];
    const format::Value& after = later.new_row[i];
    if (later.has_both_rows()) {
      // Another member's change has come between them at the source. It arrives by itself.
      if (later.old_row[i] != (before.is_known() || earlier.old_row.empty() ? before : earlier.old_row[i]))
        return false;
    } else if (later.table->columns[i].is_key && before != after) {
      return false;
    }
    // The destination may refuse the NULL that merging would hide.
    if (before.state == format::Value::State::Null && after.state == format::Value::State::Present) return false;
    if (before.size > longest_hidden && after.is_known() && before != after) return false;
  }
  return true;
}

}  // namespace

std::pair<std::uint64_t, format::Change*>& NetEffect::find_cell(Target& target, std::uint64_t hash) {
  const std::size_t mask = target.cells.size() - 1;
  std::size_t index = hash & mask;
  while (target.cells[index].second != nullptr && target.cells[index].first != hash) index = (index + 1) & mask;
  return target.cells[index];
}

void NetEffect::forget(Target& target) {
  target.cells.clear();
  target.used = 0;
}

bool NetEffect::absorb(format::Change& change, const format::RowKey& key, std::uint32_t target_id,
                       std::size_t longest_hidden) {
  Target& target = targets_[target_id];
  if (target.table != change.table) forget(target);
  target.table = change.table;
  // An update that may move its row touches two keys, and a change that names no row may touch any.
  const auto row = key.may_move(change) ? std::nullopt : key.hash(change);
  if (!row) {
    forget(target);
    return false;
  }
  if (2 * target.used >= target.cells.size()) {
    const auto old_cells = std::exchange(target.cells, {});
    target.cells.resize(std::max<std::size_t>(16, 4 * old_cells.size()));
    for (const auto& cell : old_cells) {
      if (cell.second != nullptr) find_cell(target, cell.first) = cell;
    }
  }

  const std::uint64_t hash = row->before;
  auto& cell = find_cell(target, hash);
  format::Change* earlier = cell.second;
  if (earlier != nullptr && change.command == format::Command::Update && can_merge(*earlier, change, longest_hidden)) {
    for (std::size_t i = 0; i < change.new_row.size(); ++i) {
      if (change.new_row[i].is_known()) earlier->new_row[i] = change.new_row[i];
    }
    return true;
  }
  if (earlier == nullptr) ++target.used;
  cell = {hash, &change};
  return false;
}

void NetEffect::barrier() {
  if (!targets_.empty()) targets_.clear();
}

}  // namespace streams::apply
