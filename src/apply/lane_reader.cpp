#include "pg/server.h"

#include "apply/lane_reader.h"

#include "pg/query.h"
#include "runtime/fault_point.h"

namespace streams::apply {
namespace {

// An open transaction holds locks and holds back vacuum, so it does not wait long for a sender that has gone.
constexpr std::chrono::seconds kPartPatience{10};

}  // namespace

const LaneReader::Arrival* LaneReader::peek() {
  if (has_peeked_) return &arrivals_[taken_];
  if (stalled_scn_ != core::kNoScn && subscription_.available_scn() < stalled_scn_) return nullptr;
  stalled_scn_ = core::kNoScn;
  if (arrivals_.size() == taken_) arrivals_.emplace_back();
  Arrival& next = arrivals_[taken_];
  const auto fit = subscription_.next(next.batch.bytes, next.batch.header);
  if (!fit) return nullptr;
  next.fit = *fit;
  next.boundary = subscription_.boundary();
  has_peeked_ = true;
  return &next;
}

LaneReader::Arrival& LaneReader::take() {
  has_peeked_ = false;
  Arrival& arrival = arrivals_[taken_++];
  decoder_.decode(arrival.batch);
  std::erase_if(arrival.batch.sections, [&](const core::Batch::Section& section) {
    return section.transaction.commit_scn <= subscription_.committed_scn();
  });
  return arrival;
}

void LaneReader::let_go() {
  // Only the first keeps its memory, or each would in time hold on to a full batch's.
  if (has_peeked_) std::swap(arrivals_.front(), arrivals_[taken_]);
  arrivals_.resize(1);
  arrivals_.front().batch.large_values.clear();
  taken_ = 0;
}

bool LaneReader::await_next_part() {
  const Scn commit_scn = arrivals_[taken_ - 1].batch.header.end_scn;
  let_go();
  for (const auto deadline = pg::Clock::now() + kPartPatience; pg::Clock::now() < deadline;) {
    if (const Arrival* next = peek()) return next->fit != core::StreamPosition::Fit::Restart;
    pg::wait(pg::until(deadline));
  }
  rewind();
  stalled_scn_ = commit_scn;
  return false;
}

void LaneReader::rewind() {
  subscription_.rewind();
  has_peeked_ = false;
  let_go();
}

void LaneReader::commit(core::Bookmark position, TimestampTz source_commit_time) {
  subscription_.save(position.scn, source_commit_time);
  runtime::reach(runtime::FaultPoint::ApplyBeforeCommit);
  pg::commit_transaction();
  runtime::reach(runtime::FaultPoint::ApplyAfterCommit);
  subscription_.publish(position);
  worker_.note_success();
}

}  // namespace streams::apply
