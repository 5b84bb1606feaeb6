#pragma once

#include <unordered_map>

#include "format/row_key.h"

namespace streams::apply {

// Merges the updates of one row into the change before them, so that a hot row is written once for each group.
// The caller offers only changes whose in-between states nothing at the destination could notice or refuse.
class NetEffect {
 public:
  // Returns true if the change has been merged into an earlier one, which it overwrites, and must not be applied.
  // `target` tells the destination's tables apart. No value of more than `longest_hidden` bytes is overwritten by
  // another.
  bool absorb(format::Change& change, const format::RowKey& key, std::uint32_t target,
              std::size_t longest_hidden = SIZE_MAX);

  // No later change merges into those offered so far.
  void barrier();
  void barrier(std::uint32_t target) { targets_.erase(target); }

 private:
  struct Target {
    const format::Table* table = nullptr;
    // Open addressing by the key's hash; a cell with no change is free.
    std::vector<std::pair<std::uint64_t, format::Change*>> cells;
    std::size_t used = 0;
  };

  static std::pair<std::uint64_t, format::Change*>& find_cell(Target& target, std::uint64_t hash);
  static void forget(Target& target);

  std::unordered_map<std::uint32_t, Target> targets_;
};

}  // namespace streams::apply
