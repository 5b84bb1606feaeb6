#include "pg/server.h"

#include "apply/reader/lane_reader.h"

#include "pg/query.h"
#include "runtime/fault_point.h"

namespace streams::apply {
namespace {

// An open transaction holds locks and holds back vacuum, so it does not wait long for a sender that has gone.
constexpr std::chrono::seconds kPartTimeout{10};

}  // namespace

LaneReader::LaneReader(runtime::Worker& worker, const Limits& limits, queue::SubscriptionRow row)
    : worker_(worker),
      limits_(limits),
      subscription_(worker, std::move(row)),
      early_commits_(worker.id(), subscription_.row().lane_id) {
  early_commits_.load();
}

void LaneReader::reload(const ApplyContext& context) {
  if (context.far_end) far_position_.emplace(context.id, subscription_.row().lane_id, *context.far_end);
  if (context.members < 3) {
    member_.reset();
  } else if (!member_) {
    member_.emplace(context.id, context.source_database);
  }
  ignored_ = worker_.parameters().transactions("IGNORE_TRANSACTION");
  if (!arrivals_.empty()) rewind();
}

const LaneReader::Arrival* LaneReader::peek(std::size_t ahead) {
  if (is_cut_) return nullptr;
  while (arrivals_.size() <= taken_ + ahead) {
    if (!read_ahead()) return nullptr;
  }
  const Arrival& next = arrivals_[taken_ + ahead];
  const format::BatchHeader& header = next.batch.header;
  const bool is_beyond = header.is_whole()
                             ? std::max(header.follows, subscription_.committed_scn()) >= limits_.last_scn()
                             : header.end_scn > limits_.last_scn();
  return is_beyond || !limits_.allows(uncommitted_count_ + 1) ? nullptr : &next;
}

bool LaneReader::is_at_maximum() const {
  if (subscription_.committed_scn() >= limits_.last_scn()) return true;
  return !arrivals_.empty() && !arrivals_.front().batch.header.is_whole() &&
         arrivals_.front().batch.header.end_scn > limits_.last_scn();
}

bool LaneReader::read_ahead() {
  if (is_stalled_ && subscription_.available_scn() <= subscription_.committed_scn()) return false;
  is_stalled_ = false;
  const auto fit = subscription_.next(spare_.batch.bytes, spare_.batch.header);
  if (!fit) return false;
  spare_.fit = *fit;
  spare_.is_kept = false;
  spare_.boundary = subscription_.boundary();
  count_arrival(spare_.batch.header);
  arrivals_.push_back(std::exchange(spare_, {}));
  return true;
}

void LaneReader::count_arrival(const format::BatchHeader& header) {
  const std::pair place(header.end_scn, header.part);
  if (place <= counted_) return;
  counted_ = place;
  counters_.dequeued_messages += header.change_count;
  counters_.dequeued_bytes += header.length;
  counters_.received += header.transaction_count;
  counters_.dequeue_time = GetCurrentTimestamp();
  counters_.dequeued_scn = header.end_scn;
  if (header.transaction_count > 0) counters_.dequeued_commit_time = header.last_commit_time;
}

LaneReader::Arrival& LaneReader::take() {
  Arrival& arrival = arrivals_[taken_++];
  taken_scn_ = arrival.batch.header.end_scn;
  counters_.coordinator().commit_scn = taken_scn_;
  decoder_.decode(arrival.batch);
  select_sections(arrival);
  return arrival;
}

void LaneReader::select_sections(Arrival& arrival) {
  format::Batch& batch = arrival.batch;
  const bool is_last_part = !batch.header.is_continued;
  Scn last_scn = std::min(batch.header.end_scn, limits_.last_scn());
  std::size_t kept = 0;
  for (const format::Batch::Section& section : batch.sections) {
    const format::Transaction& transaction = section.transaction;
    if (transaction.commit_scn > last_scn) break;
    if (transaction.commit_scn <= subscription_.committed_scn()) continue;
    if (early_commits_.contains(transaction.commit_scn)) continue;
    WorkCounts& counts = uncommitted_.emplace_back(Uncommitted{transaction, {}}).counts;
    if (ignored_.contains(transaction.xid)) {
      counts.ignored = is_last_part ? 1 : 0;
      continue;
    }
    counts.add(section, is_last_part);
    uncommitted_count_ += counts.transactions;
    counters_.coordinator().assigned += counts.transactions;
    if (!limits_.allows(uncommitted_count_ + 1)) last_scn = transaction.commit_scn;
    batch.sections[kept++] = section;
  }
  batch.sections.resize(kept);
  if (last_scn == batch.header.end_scn) return;
  is_cut_ = true;
  arrival.boundary = {last_scn, 0};
  batch.header.last_commit_time = kept == 0 ? 0 : batch.sections.back().transaction.commit_time;
}

void LaneReader::release() {
  if (taken_ > 0) spare_ = std::move(arrivals_.front());
  spare_.batch.large_values.clear();
  for (; taken_ > 0; --taken_) arrivals_.pop_front();
  if (is_cut_) rewind();
}

void LaneReader::keep_taken() {
  for (std::size_t i = 0; member_ && i < taken_; ++i) {
    if (!std::exchange(arrivals_[i].is_kept, true)) member_->keep(arrivals_[i].batch, arrivals_[i].boundary.scn);
  }
}

bool LaneReader::await_next_part() {
  keep_taken();
  release();
  for (const auto deadline = pg::Clock::now() + kPartTimeout; pg::Clock::now() < deadline;) {
    if (peek() == nullptr) {
      pg::wait(pg::until(deadline));
      continue;
    }
    if (arrivals_.front().fit != format::StreamPosition::Fit::Restart) return true;
    uncommitted_.clear();
    return false;
  }
  rewind();
  is_stalled_ = true;
  return false;
}

void LaneReader::rewind() {
  subscription_.rewind();
  arrivals_.clear();
  taken_ = 0;
  is_cut_ = false;
  uncommitted_.clear();
  counters_.coordinator().rollbacks += std::exchange(uncommitted_count_, 0);
}

Scn LaneReader::begin() {
  pg::begin_transaction();
  return far_position_ ? far_position_->begin() : kNoScn;
}

void LaneReader::commit(queue::Bookmark position, TimestampTz source_commit_time, const std::function<void()>& finish) {
  if (!far_position_) finish();
  subscription_.save(position.scn, source_commit_time);
  if (far_position_) {
    for (const auto& [transaction, counts] : uncommitted_) {
      if (transaction.commit_scn <= position.scn) far_position_->note(transaction, counts.messages > 0);
    }
    far_position_->save(position.scn);
    finish();
  }
  keep_taken();
  if (member_ && uncommitted_count_ > 0) member_->tell_position(position.scn);
  if (!early_commits_.is_empty()) early_commits_.erase_up_to(position.scn);
  runtime::reach(runtime::FaultPoint::ApplyBeforeCommit);
  pg::commit_transaction();
  runtime::reach(runtime::FaultPoint::ApplyAfterCommit);
  subscription_.publish(position);
  for (std::size_t i = 0; member_ && i < taken_; ++i) member_->note_messages(arrivals_[i].batch, position.scn);
  count_commit(position.scn, source_commit_time);
  if (!early_commits_.is_empty()) early_commits_.load();
  worker_.note_success();
}

void LaneReader::count_commit(Scn position, TimestampTz source_commit_time) {
  WorkCounts sum;
  for (; !uncommitted_.empty() && uncommitted_.front().transaction.commit_scn <= position; uncommitted_.pop_front()) {
    const WorkCounts& counts = uncommitted_.front().counts;
    sum = {sum.transactions + counts.transactions, sum.messages + counts.messages, sum.ignored + counts.ignored};
  }
  uncommitted_count_ -= sum.transactions;
  counters_.taken += sum.transactions;
  counters_.ignored += sum.ignored;
  counters_.coordinator().note_commit(position, source_commit_time, sum.messages);
}

}  // namespace streams::apply
