// What an apply's coordinator and its servers share. docs/internals/parallel-apply.md describes the whole.
#pragma once

#include "apply/parallel/dependencies.h"
#include "runtime/registry.h"

namespace streams::parallel {

using core::GroupNumber;

// A group only ever moves down this list, and may fail at any stage before its commit.
enum class Stage : std::uint8_t {
  Handed,
  // Its server holds its gates.
  Begun,
  // Its rows are in the ledger.
  Entered,
  Committed,
  Failed,
};

// The first message of a group. Its batches follow, one message each.
struct Assignment {
  GroupNumber number;
  std::int64_t lane_incarnation;
  Scn follows;
  Scn end_scn;
  TimestampTz commit_time;
  std::size_t batch_count;
  // Whether it commits after all earlier groups and saves the lane's position, or records itself as an early commit.
  bool is_serialized;
};

// Each server's queue lies behind this in the segment.
struct alignas(MAXIMUM_ALIGNOF) Board {
  static constexpr std::size_t kQueueBytes = std::size_t{512} << 10U;

  struct Group {
    std::atomic<Stage> stage = Stage::Handed;
    std::atomic<Scn> end_scn = core::kNoScn;
    // These two are set before the stage becomes Committed.
    core::LocalLsn commit{};
    std::uint64_t transactions = 0;
  };

  static std::size_t bytes_for(std::size_t seats) { return sizeof(Board) + seats * kQueueBytes; }
  void* queue_of(std::size_t seat) { return reinterpret_cast<char*>(this + 1) + seat * kQueueBytes; }
  Group& group(GroupNumber number) { return groups[number % groups.size()]; }
  runtime::ApplyCounters& counters() const { return coordinator->apply; }
  runtime::ServerCounters& counters_of(std::size_t seat) const { return counters().servers.at(seat + 1); }

  // In the registry, which every process has at the same address.
  runtime::WorkerState* coordinator = nullptr;
  // All groups up to this one have committed, or have been given up together. Their places may be used again.
  std::atomic<GroupNumber> settled = 0;
  // Between two musters the coordinator has worked alone, and may have applied DDL.
  std::atomic<std::uint64_t> musters = 0;
  std::array<Group, core::kMaxOpenGroups> groups{};
  core::Ledger ledger{};
};

}  // namespace streams::parallel
