#pragma once

#include "pg/guard.h"

namespace streams::runtime {

inline constexpr std::size_t kMaxApplyServers = 32;

enum class ServerActivity : std::uint8_t { Initializing, Idle, Executing, WaitingForRows, WaitingToCommit };

// What v$streams_apply_server shows of one server. Only that process writes here while it runs.
struct ServerCounters {
  void note_commit(Scn scn, TimestampTz source_commit_time, std::uint64_t messages) {
    applied_messages += messages;
    apply_time = GetCurrentTimestamp();
    applied_scn = scn;
    if (source_commit_time != 0) applied_commit_time = source_commit_time;
  }

  std::atomic<pid_t> pid = 0;
  std::atomic<ServerActivity> activity = ServerActivity::Initializing;
  // The end of the group in hand, and of the one that it waits for.
  std::atomic<Scn> commit_scn = kNoScn;
  std::atomic<Scn> awaited_scn = kNoScn;
  std::atomic<std::uint64_t> assigned = 0;
  std::atomic<std::uint64_t> rollbacks = 0;
  std::atomic<std::uint64_t> applied_messages = 0;
  std::atomic<TimestampTz> apply_time = 0;
  std::atomic<Scn> applied_scn = kNoScn;
  std::atomic<TimestampTz> applied_commit_time = 0;
};

// What the views show of an apply's present run.
struct ApplyCounters {
  ServerCounters& coordinator() { return servers.front(); }

  std::atomic<TimestampTz> startup_time = 0;

  std::atomic<std::uint64_t> dequeued_messages = 0;
  std::atomic<std::uint64_t> dequeued_bytes = 0;
  std::atomic<TimestampTz> dequeue_time = 0;
  std::atomic<Scn> dequeued_scn = kNoScn;
  std::atomic<TimestampTz> dequeued_commit_time = 0;
  std::atomic<std::uint64_t> late_messages = 0;

  // Source transactions. Those taken have been applied or, if they are among the errors, queued.
  std::atomic<std::uint64_t> received = 0;
  std::atomic<std::uint64_t> taken = 0;
  std::atomic<std::uint64_t> errors = 0;
  std::atomic<std::uint64_t> ignored = 0;

  std::atomic<std::uint64_t> row_waits = 0;
  std::atomic<std::uint64_t> commit_waits = 0;

  // The first is for what the coordinator applies itself.
  std::array<ServerCounters, kMaxApplyServers + 1> servers{};
};

}  // namespace streams::runtime
