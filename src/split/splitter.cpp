#include "pg/server.h"

#include "split/splitter.h"

#include "pg/query.h"
#include "runtime/fault_point.h"
#include "split/queries.h"

namespace streams::split {
namespace {

using namespace std::chrono_literals;
using runtime::FaultPoint;

constexpr pg::Milliseconds kRoundInterval = 1s;
constexpr pg::Milliseconds kBusyRoundInterval = 100ms;

constexpr std::string_view kLockNotAvailable = "55P03";

// Returns false if the step cannot be taken yet.
bool do_work_of(SplitStep step, std::int32_t split_id) {
  if (step == SplitStep::StartClone || step == SplitStep::StopClone)
    queries::set_clone_running(split_id, step == SplitStep::StartClone);
  if (step == SplitStep::Detach) queries::detach_stream(split_id);
  if (step == SplitStep::BeginMerge) queries::reserve_parent_lane(split_id);
  if (step == SplitStep::CancelMerge) queries::release_parent_lane(split_id);
  return step != SplitStep::Rejoin || queries::rejoin_stream(split_id);
}

void take_step(std::int32_t capture_id, const SplitOrder& order) {
  const pg::Time behind_since{order.behind_since_ms.value_or(0) * 1000};
  queries::limit_lock_waits();
  if (order.step == SplitStep::Begin) return queries::begin_split(capture_id, order.stream_id, behind_since);
  if (order.step == SplitStep::Forget) return queries::forget_refusal(capture_id, order.stream_id);
  std::optional<queries::LiveSplit> split = queries::lock_split(order.stream_id);
  if (!split) return;
  const std::optional<SplitPhase> next = phase_after(order.step, split->phase);
  if (next && do_work_of(order.step, split->id)) split->phase = *next;
  queries::save_split(*split, behind_since);
}

bool is_under_way(const StreamFacts& stream) {
  return stream.phase == SplitPhase::Splitting || stream.phase == SplitPhase::Merging;
}

}  // namespace

void Splitter::load() {
  next_round_ = queries::has_capture_with_propagation() ? std::optional(pg::Clock::now()) : std::nullopt;
}

pg::Milliseconds Splitter::run_due_work() {
  if (!next_round_) {
    planners_.clear();
    return std::chrono::hours(1);
  }
  if (pg::Clock::now() < *next_round_) return pg::until(*next_round_);

  std::map<std::int32_t, CaptureFacts> captures;
  in_catalog([&] { captures = queries::facts(); });
  std::erase_if(planners_, [&](const auto& planner) { return !captures.contains(planner.first); });
  pg::Milliseconds interval = kRoundInterval;
  for (const auto& [id, capture] : captures) {
    for (const SplitOrder& order : planners_[id].decide(capture, GetCurrentTimestamp() / 1000)) take(id, order);
    if (std::ranges::any_of(capture.streams, is_under_way)) interval = kBusyRoundInterval;
  }
  next_round_ = pg::Clock::now() + interval;
  return interval;
}

void Splitter::in_catalog(const std::function<void()>& body) const {
  pg::in_transaction([&] {
    if (lock_extension_()) body();
  });
}

void Splitter::take(std::int32_t capture_id, const SplitOrder& order) const {
  const bool changes_phase = order.step == SplitStep::Begin || order.step == SplitStep::Detach ||
                             order.step == SplitStep::BeginMerge || order.step == SplitStep::Rejoin;
  try {
    if (order.step == SplitStep::Detach) {
      // A slot cannot be made in a transaction that has written.
      in_catalog([&] { queries::copy_parent_slot(order.stream_id); });
      runtime::reach(FaultPoint::SplitAfterSlotCopied);
    }
    in_catalog([&] {
      take_step(capture_id, order);
      if (changes_phase) runtime::reach(FaultPoint::SplitBeforeStepCommit);
    });
    if (changes_phase) runtime::reach(FaultPoint::SplitAfterStepCommit);
  } catch (const Failure& failure) {
    pg::abort_transaction();
    if (MyReplicationSlot != nullptr) pg::call([] { ReplicationSlotRelease(); });
    if (failure.sqlstate != kLockNotAvailable) record(order.stream_id, failure);
  }
}

// A split that cannot get its slot is undone. That costs nothing, since the stream has not left the parent's lane yet.
void Splitter::record(std::int32_t stream_id, const Failure& failure) const {
  pg::report(WARNING, cat("a step of a split or merge failed: ", failure.describe()));
  const bool is_hopeless = failure.sqlstate == sqlstate::kConfigurationLimit || !failure.is_passing();
  try {
    in_catalog([&] {
      queries::limit_lock_waits();
      const std::optional<queries::LiveSplit> split = queries::lock_split(stream_id);
      if (!split) return;
      queries::record_failure(split->id, failure);
      if (split->phase == SplitPhase::Splitting && is_hopeless) queries::abandon_split(split->id);
    });
  } catch (const Failure& second) {
    // The step will fail again, and be recorded then.
    if (second.sqlstate != kLockNotAvailable) throw;
    pg::abort_transaction();
  }
}

}  // namespace streams::split
