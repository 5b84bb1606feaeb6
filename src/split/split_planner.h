// Split and merge.
//
// Destinations share one capture and its slot, so one that is down would make the others wait once the queue is full.
// Its stream is therefore moved to a clone of the capture, which has a copy of the slot and produces the same LCRs. It
// moves back when it has caught up.
//
//   Joined --Begin--> Splitting --Detach--> Split --BeginMerge--> Merging --Rejoin--> Joined
//      \--Begin--> Refused --Forget--> Joined  \<--CancelMerge--/
//
// This file owns that state machine, and needs no server. The manager takes each step in one transaction, so a crash
// leaves a split in one of these phases. The planner remembers only times, so a new one may decide late, but not
// wrongly.
#pragma once

#include <limits>
#include <map>

#include "split/lag_clock.h"

namespace streams::split {

inline constexpr double kInfinite = std::numeric_limits<double>::infinity();

enum class SplitPhase : std::uint8_t { Joined, Refused, Splitting, Split, Merging };
enum class CloneState : std::uint8_t { Stopped, Running, Aborted, StoppedWithoutSlot };
enum class SplitStep : std::uint8_t {
  Begin,
  Forget,
  Detach,
  StartClone,
  StopClone,
  BeginMerge,
  CancelMerge,
  Rejoin,
  NoteLag
};

// The phase that a step leads to, for a split that has begun. Empty if the step is not for this phase: a user may have
// changed the split since it was ordered.
std::optional<SplitPhase> phase_after(SplitStep step, SplitPhase phase);

// One subscriber of a capture, whether it reads the capture's own lane or a clone's.
struct StreamFacts {
  std::int32_t id = 0;
  bool is_propagation = true;
  bool is_up = true;
  Scn scn = kNoScn;
  SplitPhase phase = SplitPhase::Joined;

  // The rest is for a stream that is split.
  bool is_automatic = true;
  bool is_merge_requested = false;
  // Negative for never.
  double merge_threshold_s = -1;
  CloneState clone = CloneState::Stopped;
  // What is_up was at the last StartClone or StopClone.
  bool was_up = false;
  // While merging: the capture's own lane keeps everything after this SCN, and the stream rejoins once it gets there.
  Scn merge_scn = kNoScn;
  // As the last NoteLag gave it.
  std::optional<std::int64_t> behind_since_ms;
};

struct CaptureFacts {
  bool is_running = true;
  bool is_spill_full = false;
  Scn head = kNoScn;
  double split_threshold_s = kInfinite;
  double split_wal_bytes = kInfinite;
  std::vector<StreamFacts> streams;
};

struct SplitOrder {
  std::int32_t stream_id = 0;
  SplitStep step = SplitStep::Begin;
  std::optional<std::int64_t> behind_since_ms;
};

// One for each capture that is not a clone.
class SplitPlanner {
 public:
  // A stream whose link works is never split for a smaller lag, since a destination may take seconds to acknowledge.
  static constexpr std::int64_t kLeastLagMs = 5'000;
  // How long a merge may strain the capture before it is cancelled, and the pause before any second attempt.
  static constexpr std::int64_t kMergeGraceMs = 2'000;
  static constexpr std::int64_t kRetryMs = 5'000;

  // At most one order for each stream.
  std::vector<SplitOrder> decide(const CaptureFacts& capture, std::int64_t now_ms);

 private:
  struct Memory {
    std::optional<std::int64_t> down_since_ms;
    std::optional<std::int64_t> merging_since_ms;
    std::int64_t not_before_ms = 0;
  };

  void observe(const CaptureFacts& capture);
  std::optional<std::int64_t> behind_since(const StreamFacts& stream) const;
  std::int64_t lag_ms(const StreamFacts& stream) const;
  bool is_burden(const CaptureFacts& capture, const StreamFacts& stream) const;
  bool is_due(const CaptureFacts& capture, const StreamFacts& stream) const;
  bool may_merge(const CaptureFacts& capture, const StreamFacts& stream) const;
  std::optional<SplitStep> step_while_joined(const CaptureFacts& capture, const StreamFacts& stream, bool may_begin);
  std::optional<SplitStep> step_while_split(const CaptureFacts& capture, const StreamFacts& stream);
  std::optional<SplitStep> step_while_merging(const CaptureFacts& capture, const StreamFacts& stream);

  LagClock clock_;
  std::int64_t now_ms_ = 0;
  std::map<std::int32_t, Memory> memories_;
};

}  // namespace streams::split
