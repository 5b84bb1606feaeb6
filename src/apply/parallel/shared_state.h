// Parallel apply. docs/internals/parallel-apply.md has the details.
//
// One process cannot keep up with a source that has many writers. So under a backlog the coordinator cuts the stream
// into groups of transactions, and hands each to an apply server.
//
// Two groups may touch the same row. Each group therefore enters its rows in LastWriters, in source order, and delays
// the changes that depend on an earlier group until that has committed. By default groups also commit in order, each
// with the lane's position. A group that fails is rolled back and applied by the coordinator, so a server never decides
// an outcome, and a crash leaves only committed groups.
#pragma once

#include "apply/parallel/dependencies.h"
#include "runtime/registry.h"
#include "runtime/helper_pool.h"

namespace streams::apply {

// A group only ever moves down this list, and may fail at any stage before its commit.
enum class Stage : std::uint8_t {
  Assigned,
  // Its server has taken its stage locks: see group_order.h.
  Begun,
  // Its rows are in LastWriters.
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

struct SharedState {
  struct Group {
    std::atomic<Stage> stage = Stage::Assigned;
    std::atomic<Scn> end_scn = kNoScn;
    // These two are set before the stage becomes Committed.
    LocalLsn commit{};
    std::uint64_t transactions = 0;
  };

  Group& group(GroupNumber number) { return groups[number % groups.size()]; }
  runtime::ApplyCounters& counters() const { return coordinator->apply; }
  runtime::ServerCounters& counters_of(std::size_t server) const { return counters().servers.at(server + 1); }

  // In the registry, which every process has at the same address.
  runtime::WorkerState* coordinator = nullptr;
  // All groups up to this one have committed, or have been given up together. Their places may be used again.
  std::atomic<GroupNumber> settled = 0;
  // Counts the times that the coordinator has begun to hand out groups. In between it works alone, and may apply DDL.
  std::atomic<std::uint64_t> dispatch_rounds = 0;
  std::array<Group, kMaxOpenGroups> groups{};
  LastWriters last_writers{};
};

inline constexpr runtime::HelperKind kServerKind{"apply server", "streams_apply_server_main",
                                                 runtime::HelperKind::Flow::ToHelper, sizeof(SharedState),
                                                 std::size_t{512} << 10U};

}  // namespace streams::apply
