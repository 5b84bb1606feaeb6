// The server has one lock table for all connections, and one that finds it full fails. A source transaction's locks on
// its tables must all be held, as they were at the source. Whatever an apply locks beyond that is bounded: the indexes
// that it keeps open, and the tables of the further transactions in a group.
#pragma once

#include "pg/guard.h"

namespace streams::apply {

// A quarter of the lock table, divided among processes that work side by side.
inline std::size_t lock_share_among(std::size_t processes) {
  const auto each = static_cast<std::size_t>(max_locks_per_xact);
  return std::max(each, each * MaxBackends / 4 / processes);
}

// What a DDL statement or a TRUNCATE is taken to lock: a table with its indexes, TOAST table, types and constraints.
inline constexpr std::size_t kLocksOfStatement = 16;

}  // namespace streams::apply
