#include "pg/server.h"

#include "split/splitter.h"

#include "pg/query.h"
#include "runtime/fault_point.h"

namespace streams::split {
namespace {

using namespace std::chrono_literals;
using core::SplitPhase;
using core::SplitStep;
using runtime::FaultPoint;

constexpr pg::Milliseconds kRoundInterval = 1s;
constexpr pg::Milliseconds kBusyRoundInterval = 100ms;

// In the order of SplitStep.
constexpr auto kStepNames = std::to_array<const char*>(
    {"begin", "forget", "detach", "start clone", "stop clone", "hold", "let go", "rejoin", "note lag"});
static_assert(kStepNames.size() == static_cast<std::size_t>(SplitStep::NoteLag) + 1);

std::map<std::int32_t, core::CaptureFacts> read_facts() {
  std::map<std::int32_t, core::CaptureFacts> captures;
  for (const auto& [id, is_running, is_spill_full, head, threshold, wal_bytes] :
       pg::query<std::int32_t, bool, bool, Scn, double, double>(
           R"(SELECT capture_id, is_running, is_spill_full, head, split_threshold, split_wal_size
              FROM streams_catalog.capture_facts)")) {
    captures[id] = {is_running, is_spill_full, head, threshold, wal_bytes, {}};
  }
  for (const auto& [capture_id, id, is_propagation, is_up, scn, phase, is_automatic, is_requested, threshold, clone,
                    was_up, hold_scn, behind_since] :
       pg::query<std::int32_t, std::int32_t, bool, bool, Scn, std::int32_t, bool, bool, double, std::int32_t, bool, Scn,
                 std::optional<pg::Time>>(
           R"(SELECT capture_id, process_id, is_propagation, is_up, scn, phase, is_automatic, is_merge_requested,
                     merge_threshold, clone_state, was_link_up, hold_scn, behind_since
              FROM streams_catalog.stream_facts)")) {
    const auto capture = captures.find(capture_id);
    if (capture == captures.end()) continue;
    capture->second.streams.push_back({id, is_propagation, is_up, scn, static_cast<SplitPhase>(phase), is_automatic,
                                       is_requested, threshold, static_cast<core::CloneState>(clone), was_up, hold_scn,
                                       behind_since ? std::optional(behind_since->microseconds / 1000) : std::nullopt});
  }
  return captures;
}

bool is_under_way(const core::StreamFacts& stream) {
  return stream.phase == SplitPhase::Splitting || stream.phase == SplitPhase::Merging;
}

}  // namespace

void Splitter::load() {
  const bool has_streams = pg::query_value<bool>(
      R"(SELECT EXISTS (SELECT FROM streams_catalog.process AS capture JOIN streams_catalog.process USING (queue_id)
                        WHERE capture.streams_type = 'CAPTURE' AND process.streams_type = 'PROPAGATION'))");
  next_round_ = has_streams ? std::optional(pg::Clock::now()) : std::nullopt;
}

pg::Milliseconds Splitter::tend() {
  if (!next_round_) {
    planners_.clear();
    return std::chrono::hours(1);
  }
  if (pg::Clock::now() < *next_round_) return pg::until(*next_round_);

  std::map<std::int32_t, core::CaptureFacts> captures;
  pg::in_transaction([&] {
    if (lock_extension_()) captures = read_facts();
  });
  std::erase_if(planners_, [&](const auto& planner) { return !captures.contains(planner.first); });
  pg::Milliseconds interval = kRoundInterval;
  for (const auto& [id, capture] : captures) {
    for (const core::SplitOrder& order : planners_[id].decide(capture, GetCurrentTimestamp() / 1000)) take(id, order);
    if (std::ranges::any_of(capture.streams, is_under_way)) interval = kBusyRoundInterval;
  }
  next_round_ = pg::Clock::now() + interval;
  return interval;
}

void Splitter::take(std::int32_t capture_id, const core::SplitOrder& order) const {
  const auto in_catalog = [&](const auto& body) {
    pg::in_transaction([&] {
      if (lock_extension_()) body();
    });
  };
  const bool changes_phase = order.step == SplitStep::Begin || order.step == SplitStep::Detach ||
                             order.step == SplitStep::Hold || order.step == SplitStep::Rejoin;
  try {
    if (order.step == SplitStep::Detach) {
      // A slot cannot be made in a transaction that has written.
      in_catalog([&] { pg::execute("SELECT streams_catalog.copy_parent_slot($1)", order.stream_id); });
      runtime::reach(FaultPoint::SplitAfterSlotCopied);
    }
    in_catalog([&] {
      pg::execute("SELECT streams_catalog.take_split_step($1, $2, $3, $4)",
                  kStepNames.at(static_cast<std::size_t>(order.step)), capture_id, order.stream_id,
                  pg::Time{order.behind_since_ms.value_or(0) * 1000});
      if (changes_phase) runtime::reach(FaultPoint::SplitBeforeStepCommit);
    });
    if (changes_phase) runtime::reach(FaultPoint::SplitAfterStepCommit);
  } catch (const Failure& failure) {
    pg::abort_transaction();
    if (MyReplicationSlot != nullptr) pg::call([] { ReplicationSlotRelease(); });
    if (failure.sqlstate == "55P03") return;
    pg::report(WARNING, cat("a step of a split or merge failed: ", failure.describe()));
    in_catalog([&] {
      pg::execute("SELECT streams_catalog.record_split_failure($1, $2, $3, $4)", order.stream_id, failure.sqlstate,
                  failure.describe(), failure.is_passing());
    });
  }
}

}  // namespace streams::split
