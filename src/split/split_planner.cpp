#include "split/split_planner.h"

#include <algorithm>
#include <cstdlib>

namespace streams::split {
namespace {

constexpr std::int64_t kLagPrecisionMs = 1'000;

double bytes_behind(const CaptureFacts& capture, Scn scn) {
  return scn < capture.head ? static_cast<double>(raw(capture.head) - raw(scn)) : 0;
}

double seconds(std::int64_t milliseconds) { return static_cast<double>(milliseconds) / 1000; }

bool is_joined(const StreamFacts& stream) { return stream.phase <= SplitPhase::Refused; }

}  // namespace

std::optional<SplitPhase> phase_after(SplitStep step, SplitPhase phase) {
  const auto move = [&](SplitPhase from, SplitPhase to) { return phase == from ? std::optional(to) : std::nullopt; };
  switch (step) {
    case SplitStep::Detach:
      return move(SplitPhase::Splitting, SplitPhase::Split);
    case SplitStep::BeginMerge:
      return move(SplitPhase::Split, SplitPhase::Merging);
    case SplitStep::CancelMerge:
      return move(SplitPhase::Merging, SplitPhase::Split);
    case SplitStep::Rejoin:
      return move(SplitPhase::Merging, SplitPhase::Joined);
    default:
      return phase;
  }
}

void SplitPlanner::observe(const CaptureFacts& capture) {
  clock_.note(capture.head, now_ms_);
  std::erase_if(memories_, [&](const auto& memory) {
    return std::ranges::count(capture.streams, memory.first, &StreamFacts::id) == 0;
  });
  const auto since = [&](bool holds, std::optional<std::int64_t> known) {
    return holds ? std::optional(std::min(known.value_or(now_ms_), now_ms_)) : std::nullopt;
  };
  for (const StreamFacts& stream : capture.streams) {
    Memory& memory = memories_[stream.id];
    memory.down_since_ms = since(!stream.is_up, memory.down_since_ms);
    memory.merging_since_ms = since(stream.phase == SplitPhase::Merging, memory.merging_since_ms);
    // The wall clock may have been set back.
    memory.not_before_ms = std::min(memory.not_before_ms, now_ms_ + kRetryMs);
  }
}

std::optional<std::int64_t> SplitPlanner::behind_since(const StreamFacts& stream) const {
  const auto seen = clock_.passed_at(stream.scn);
  if (seen && stream.behind_since_ms && clock_.predates(stream.scn)) return std::min(*seen, *stream.behind_since_ms);
  return seen;
}

std::int64_t SplitPlanner::lag_ms(const StreamFacts& stream) const {
  return now_ms_ - behind_since(stream).value_or(now_ms_);
}

// Whether the stream is past one of the three limits.
bool SplitPlanner::is_burden(const CaptureFacts& capture, const StreamFacts& stream) const {
  const std::int64_t lag = lag_ms(stream);
  const auto down_since = memories_.at(stream.id).down_since_ms;
  if (!down_since && lag < kLeastLagMs) return false;
  const bool may_split_at_all = capture.split_threshold_s < kInfinite || capture.split_wal_bytes < kInfinite;
  const double backlog = bytes_behind(capture, stream.scn);
  return seconds(std::max(lag, now_ms_ - down_since.value_or(now_ms_))) >= capture.split_threshold_s ||
         (backlog > 0 && (backlog >= capture.split_wal_bytes || (capture.is_spill_full && may_split_at_all)));
}

// A split helps only if another stream does much better. A lone stream is due too, so that the view says why it stays.
bool SplitPlanner::is_due(const CaptureFacts& capture, const StreamFacts& stream) const {
  if (!stream.is_propagation || !is_burden(capture, stream)) return false;
  const auto keeps_up = [&](const StreamFacts& other) {
    return other.id != stream.id && is_joined(other) && other.is_up &&
           (2 * bytes_behind(capture, other.scn) <= bytes_behind(capture, stream.scn) ||
            (!stream.is_up && lag_ms(other) < kLeastLagMs));
  };
  return std::ranges::count_if(capture.streams, is_joined) == 1 || std::ranges::any_of(capture.streams, keeps_up);
}

// An automatic merge also waits until the stream is well clear of the limits that would split it again.
bool SplitPlanner::may_merge(const CaptureFacts& capture, const StreamFacts& stream) const {
  if (stream.is_merge_requested) return true;
  if (!capture.is_running || !stream.is_up || stream.clone != CloneState::Running) return false;
  const std::int64_t lag = lag_ms(stream);
  const bool is_clear = lag < kLeastLagMs || (2 * seconds(lag) < capture.split_threshold_s &&
                                              2 * bytes_behind(capture, stream.scn) < capture.split_wal_bytes);
  return seconds(lag) <= stream.merge_threshold_s && (is_clear || stream.merge_threshold_s == kInfinite);
}

std::optional<SplitStep> SplitPlanner::step_while_joined(const CaptureFacts& capture, const StreamFacts& stream,
                                                         bool may_begin) {
  if (!is_due(capture, stream)) {
    return stream.phase == SplitPhase::Refused ? std::optional(SplitStep::Forget) : std::nullopt;
  }
  Memory& memory = memories_.at(stream.id);
  if (!may_begin || now_ms_ < memory.not_before_ms) return std::nullopt;
  memory.not_before_ms = now_ms_ + kRetryMs;
  return SplitStep::Begin;
}

std::optional<SplitStep> SplitPlanner::step_while_split(const CaptureFacts& capture, const StreamFacts& stream) {
  // Started without its slot, the clone aborts with an error that tells the user of the gap.
  if (stream.clone == CloneState::StoppedWithoutSlot) return SplitStep::StartClone;
  if (stream.clone == CloneState::Aborted) return std::nullopt;
  // Only a change in the link moves the clone, so that a start or a stop by hand stands.
  if (stream.is_automatic && stream.is_up != stream.was_up) {
    return stream.is_up ? SplitStep::StartClone : SplitStep::StopClone;
  }
  if (now_ms_ >= memories_.at(stream.id).not_before_ms && may_merge(capture, stream)) return SplitStep::BeginMerge;
  return std::nullopt;
}

// While merging, the capture keeps changes for this stream again. If the stream stalls, the merge is cancelled.
std::optional<SplitStep> SplitPlanner::step_while_merging(const CaptureFacts& capture, const StreamFacts& stream) {
  if (stream.scn >= stream.merge_scn) return SplitStep::Rejoin;
  Memory& memory = memories_.at(stream.id);
  const bool is_pressing = capture.is_spill_full || bytes_behind(capture, stream.merge_scn) >= capture.split_wal_bytes;
  const bool has_had_time = now_ms_ - memory.merging_since_ms.value_or(now_ms_) >= kMergeGraceMs;
  if (stream.is_up && stream.clone == CloneState::Running && !(is_pressing && has_had_time)) return std::nullopt;
  memory.not_before_ms = now_ms_ + kRetryMs;
  return SplitStep::CancelMerge;
}

std::vector<SplitOrder> SplitPlanner::decide(const CaptureFacts& capture, std::int64_t now_ms) {
  now_ms_ = now_ms;
  observe(capture);
  // One split at a time and the slowest first, since it may be all that holds the others up.
  bool may_begin = std::ranges::count(capture.streams, SplitPhase::Splitting, &StreamFacts::phase) == 0;
  std::vector<StreamFacts> streams = capture.streams;
  std::ranges::stable_sort(streams, {}, &StreamFacts::scn);

  std::vector<SplitOrder> orders;
  for (const StreamFacts& stream : streams) {
    std::optional<SplitStep> step = SplitStep::Detach;
    if (is_joined(stream)) step = step_while_joined(capture, stream, may_begin);
    if (stream.phase == SplitPhase::Split) step = step_while_split(capture, stream);
    if (stream.phase == SplitPhase::Merging) step = step_while_merging(capture, stream);
    if (step == SplitStep::Begin) may_begin = false;

    const auto since = behind_since(stream);
    const std::int64_t drift_ms = std::abs(since.value_or(now_ms) - stream.behind_since_ms.value_or(now_ms));
    const bool has_caught_up = !since && stream.behind_since_ms;
    if (!step && !is_joined(stream) && (has_caught_up || drift_ms >= kLagPrecisionMs)) step = SplitStep::NoteLag;
    if (step) orders.push_back({stream.id, *step, since});
  }
  return orders;
}

}  // namespace streams::split
