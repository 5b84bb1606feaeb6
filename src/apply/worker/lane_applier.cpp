#include "pg/server.h"

#include "apply/worker/lane_applier.h"

#include "apply/transaction/lock_waits.h"
#include "pg/query.h"

namespace streams::apply {
namespace {

// A commit over a link takes two round trips and two flushes, so under a backlog one covers several groups.
constexpr std::chrono::seconds kLongestRemoteTransaction{1};
constexpr std::size_t kGroupBytes = std::size_t{2} << 20U;

void write_sections(Applier& applier, std::span<const Section> sections, bool is_continued) {
  const BriefLockWaits brief;
  applier.apply(sections, is_continued);
}

void finish(Applier& applier) {
  const BriefLockWaits brief;
  applier.finish();
}

}  // namespace

void LaneApplier::reload() {
  pg::in_transaction([&] { context_ = ApplyContext(worker_.id()); });
  admission_.reload();
  reader_.reload(context_);
  group_batches_ = std::min(group_batches_, most_batches());
}

bool LaneApplier::step(pg::Clock::time_point deadline) {
  if (context_.members > 0) retries_.run_if_due(context_);
  if (reader_.peek() == nullptr) return false;
  const bool is_replaying = reader_.subscription().committed_scn() < replay_until_;
  if (!is_replaying && !context_.far_end && context_.members == 0 && dispatcher_.run(deadline)) return true;
  // Whatever was configured before this batch arrived must apply to it.
  if (!worker_.is_stale()) apply_serially(is_replaying);
  return true;
}

void LaneApplier::apply_serially(bool is_replaying) {
  if (reader_.decoder().has_too_many_tables()) {
    TablePlans::forget();
    admission_.forget();
    reader_.decoder().forget_tables();
  }
  runtime::ServerCounters& counters = worker_.state().apply.coordinator();
  counters.activity = runtime::ServerActivity::Executing;
  is_replaying ? replay_.step() : try_fast_path();
  reader_.release();
  counters.activity = runtime::ServerActivity::Idle;
  counters.commit_scn = kNoScn;
}

void LaneApplier::try_fast_path() {
  admission_.set_written_scn(reader_.begin());
  taken_batches_ = 0;
  taken_bytes_ = 0;
  const auto began = pg::Clock::now();
  try {
    reader_.peek()->batch.header.is_whole() ? apply_group() : apply_large_transaction();
    dispatcher_.note_own_work(taken_bytes_, pg::Clock::now() - began);
  } catch (const Failure& failure) {
    if (!IsTransactionOrTransactionBlock() || failure.sqlstate.starts_with("57")) throw;
    if (context_.far_end && failure.is_among({"08"})) throw;
    // Over a link each replayed transaction costs round trips, so the group is first halved down to the one that fails.
    const bool can_shrink =
        (context_.far_end || dynamic_cast<const GroupTooLarge*>(&failure) != nullptr) && taken_batches_ > 1;
    if (can_shrink) {
      group_batches_ = taken_batches_ / 2;
    } else {
      replay_until_ = reader_.taken_scn();
    }
    pg::abort_transaction();
    reader_.rewind();
    admission_.forget();
  }
}

const LaneReader::Arrival& LaneApplier::take() {
  const LaneReader::Arrival& arrival = reader_.take();
  taken_bytes_ += arrival.batch.bytes.size();
  return arrival;
}

void LaneApplier::apply_large_transaction() {
  Applier applier(admission_, context_, Pace::Fast);
  do {
    const LaneReader::Arrival& part = take();
    const format::BatchHeader& header = part.batch.header;
    write_sections(applier, part.batch.sections, header.is_continued);
    if (!header.is_continued) return reader_.commit(part.boundary, header.last_commit_time, [&] { finish(applier); });
  } while (reader_.await_next_part());
  pg::abort_transaction();
  admission_.forget();
}

void LaneApplier::apply_group() {
  const auto deadline = pg::Clock::now() + kLongestRemoteTransaction;
  const auto has_more = [&] {
    const LaneReader::Arrival* next = taken_batches_ < group_batches_ ? reader_.peek() : nullptr;
    return next != nullptr && next->batch.header.is_whole() && !worker_.is_stale();
  };
  Applier applier(admission_, context_, Pace::Fast);
  queue::Bookmark boundary;
  TimestampTz commit_time = 0;
  for (;; reader_.release()) {
    std::vector<Section> sections;
    std::size_t bytes = 0;
    do {
      const LaneReader::Arrival& arrival = take();
      ++taken_batches_;
      sections.insert(sections.end(), arrival.batch.sections.begin(), arrival.batch.sections.end());
      bytes += arrival.batch.bytes.size();
      boundary = arrival.boundary;
      commit_time = std::max(commit_time, arrival.batch.header.last_commit_time);
    } while (bytes < kGroupBytes && has_more());
    write_sections(applier, sections, false);
    if (!context_.far_end || pg::Clock::now() >= deadline || !has_more()) break;
  }
  reader_.commit(boundary, commit_time, [&] { finish(applier); });
  group_batches_ = std::min(group_batches_ + 1 + (context_.far_end ? group_batches_ / 2 : 0), most_batches());
}

}  // namespace streams::apply
