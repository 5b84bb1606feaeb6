#include "pg/server.h"

#include "apply/lane_applier.h"

#include "pg/query.h"
#include "runtime/fault_point.h"

namespace streams::apply {
namespace {

using namespace std::chrono_literals;

constexpr std::size_t kGroupBytes = std::size_t{2} << 20U;
constexpr std::size_t kGroupBatches = 256;
// An open transaction holds locks and holds back vacuum, so it does not wait long for a sender that has gone.
constexpr auto kPartPatience = 10s;

}  // namespace

void LaneApplier::set_rules(std::shared_ptr<const core::RuleBook> rules) {
  rules_ = std::move(rules);
  admission_.emplace(worker_.id(), subscription_.row(), rules_);
}

bool LaneApplier::peek() {
  if (has_peeked_) return true;
  if (arrivals_.size() == taken_) arrivals_.emplace_back();
  Arrival& next = arrivals_[taken_];
  const auto fit = subscription_.next(next.batch.bytes, next.batch.header);
  if (!fit) return false;
  next.fit = *fit;
  next.boundary = subscription_.boundary();
  has_peeked_ = true;
  return true;
}

LaneApplier::Arrival& LaneApplier::take() {
  has_peeked_ = false;
  Arrival& arrival = arrivals_[taken_++];
  decoder_.decode(arrival.batch);
  std::erase_if(arrival.batch.sections, [&](const Section& section) {
    return section.transaction.commit_scn <= subscription_.committed_scn();
  });
  return arrival;
}

void LaneApplier::let_go() {
  // Only the first keeps its memory, or each would in time hold on to a full batch's.
  if (has_peeked_) std::swap(arrivals_.front(), arrivals_[taken_]);
  arrivals_.resize(1);
  arrivals_.front().batch.large_values.clear();
  taken_ = 0;
}

bool LaneApplier::step() {
  if (stalled_scn_ != core::kNoScn && subscription_.available_scn() < stalled_scn_) return false;
  stalled_scn_ = core::kNoScn;
  if (!peek()) return false;
  // Whatever was configured before this batch arrived must apply to it.
  if (worker_.is_stale()) return true;
  if (decoder_.has_too_many_tables()) {
    TablePlans::forget();
    set_rules(rules_);
    decoder_.forget_tables();
  }

  const core::BatchHeader first = arrivals_.front().batch.header;
  const Pace pace = subscription_.committed_scn() < careful_until_ ? Pace::Careful : Pace::Fast;
  try {
    if (!first.is_whole()) {
      apply_large_transaction(pace);
    } else if (pace == Pace::Fast) {
      apply_group();
    } else {
      replay_batch();
    }
  } catch (const Failure& failure) {
    if (pace == Pace::Careful || !IsTransactionOrTransactionBlock() || failure.sqlstate.starts_with("57")) throw;
    careful_until_ = std::max(first.end_scn, subscription_.boundary().scn);
    start_over();
  }
  let_go();
  return true;
}

void LaneApplier::start_over() {
  pg::abort_transaction();
  subscription_.rewind();
  has_peeked_ = false;
  set_rules(rules_);
}

void LaneApplier::apply_group() {
  pg::begin_transaction();
  std::vector<Section> sections;
  std::size_t bytes = 0;
  TimestampTz commit_time = 0;
  do {
    const core::Batch& batch = take().batch;
    sections.insert(sections.end(), batch.sections.begin(), batch.sections.end());
    bytes += batch.bytes.size();
    commit_time = std::max(commit_time, batch.header.last_commit_time);
  } while (bytes < kGroupBytes && taken_ < kGroupBatches && peek() && arrivals_[taken_].batch.header.is_whole() &&
           !worker_.is_stale());
  Applier applier(*admission_, worker_.user(), Pace::Fast);
  applier.apply(sections, false);
  commit(applier, arrivals_[taken_ - 1].boundary, commit_time);
}

void LaneApplier::replay_batch() {
  const Arrival& arrival = take();
  const std::span<const Section> sections = arrival.batch.sections;
  for (std::size_t done = 0; subscription_.committed_scn() < arrival.boundary.scn; ++done) {
    if (worker_.is_stale()) return start_over();
    const auto one = sections.subspan(done).first(done < sections.size() ? 1 : 0);
    pg::begin_transaction();
    Applier applier(*admission_, worker_.user(), Pace::Careful);
    applier.apply(one, false);
    const bool is_last = done + 1 >= sections.size();
    commit(applier, is_last ? arrival.boundary : core::Bookmark{one.front().transaction.commit_scn, 0},
           one.empty() ? 0 : one.front().transaction.commit_time);
  }
}

void LaneApplier::apply_large_transaction(Pace pace) {
  pg::begin_transaction();
  Applier applier(*admission_, worker_.user(), pace);
  while (true) {
    const Arrival& part = take();
    const core::BatchHeader header = part.batch.header;
    applier.apply(part.batch.sections, header.is_continued);
    if (!header.is_continued) return commit(applier, part.boundary, header.last_commit_time);
    let_go();
    if (!await_next_part()) {
      stalled_scn_ = header.end_scn;
      return start_over();
    }
    if (arrivals_.front().fit == core::StreamPosition::Fit::Restart) {
      pg::abort_transaction();
      return set_rules(rules_);
    }
  }
}

bool LaneApplier::await_next_part() {
  const auto deadline = pg::Clock::now() + kPartPatience;
  while (!peek()) {
    if (pg::Clock::now() >= deadline) return false;
    pg::wait(pg::until(deadline));
  }
  return true;
}

void LaneApplier::commit(Applier& applier, core::Bookmark position, TimestampTz source_commit_time) {
  applier.finish();
  subscription_.save(position.scn, source_commit_time);
  runtime::reach(runtime::FaultPoint::ApplyBeforeCommit);
  pg::commit_transaction();
  runtime::reach(runtime::FaultPoint::ApplyAfterCommit);
  subscription_.publish(position);
  worker_.note_success();
}

}  // namespace streams::apply
