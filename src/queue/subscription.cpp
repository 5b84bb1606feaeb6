#include "pg/server.h"

#include "queue/subscription.h"

#include "pg/own_row.h"
#include "pg/query.h"
#include "pg/wal.h"

namespace streams::queue {

Subscription::Subscription(const runtime::Worker& worker, SubscriptionRow row) : worker_(worker), row_(std::move(row)) {
  rewind();
}

void Subscription::rewind(Scn skipped) {
  position_ = format::StreamPosition(std::max(row_.scn, skipped));
  boundary_ = {position_.boundary(), 0};
  offset_.reset();
  stored_.clear();
}

Subscriber* Subscription::find_me(const LockedQueues& queues, Lane*& lane) const {
  lane = queues->find(lane_key(row_.incarnation));
  return lane == nullptr ? nullptr : lane->find_subscriber(worker_.id());
}

std::optional<format::StreamPosition::Fit> Subscription::next(std::string& batch, format::BatchHeader& header) {
  while ((worker_.is_queue_started() || position_.is_inside_transaction()) && fetch(batch)) {
    header = format::read_header(batch);
    const auto fit = position_.advance(header);
    if (!position_.is_inside_transaction() && !header.is_continued) boundary_ = {position_.boundary(), *offset_};
    if (fit != format::StreamPosition::Fit::Duplicate) {
      if (*offset_ > counted_until_) unreported_messages_ += header.change_count;
      counted_until_ = std::max(counted_until_, *offset_);
      return fit;
    }
    pg::check_interrupts();
  }
  return std::nullopt;
}

void Subscription::report_reading(Subscriber& me) {
  if (unreported_messages_ == 0) return;
  me.dequeued_messages += std::exchange(unreported_messages_, 0);
  me.last_dequeue_time = GetCurrentTimestamp();
}

SenderStatistics Subscription::sender_statistics() const {
  const LockedQueues queues;
  Lane* lane = nullptr;
  const Subscriber* me = find_me(queues, lane);
  return me == nullptr ? SenderStatistics{} : me->sent;
}

void Subscription::report(const SenderStatistics& statistics) const {
  const LockedQueues queues;
  Lane* lane = nullptr;
  if (Subscriber* me = find_me(queues, lane)) me->sent = statistics;
}

bool Subscription::fetch(std::string& batch) {
  // The last worker may have died after its commit, and before it told the lane.
  if (!offset_) publish({row_.scn, 0});
  while (stored_.empty()) {
    std::uint64_t log_head = 0;
    {
      const LockedQueues queues;
      Lane* lane = nullptr;
      Subscriber* me = find_me(queues, lane);
      if (me == nullptr) return false;
      seen_scn_ = lane->position.boundary();
      if (!offset_) offset_ = me->committed.offset;
      if (lane->stored_bytes == 0) offset_ = std::max(*offset_, lane->log.head);
      me->read_offset = *offset_;
      report_reading(*me);
      // The publisher may spill more for subscribers that keep up.
      if (lane->is_short_of_disk) queues->woken().push_back(lane->publisher_waiter);
      const auto outcome = queues->read(*lane, *offset_, batch);
      if (outcome == QueuePool::Read::Again) continue;
      if (outcome == QueuePool::Read::Nothing) {
        me->waiter = pg::this_process();
        return false;
      }
      if (outcome == QueuePool::Read::Batch) {
        *offset_ += batch.size();
        return true;
      }
      log_head = lane->log.head;
    }
    fetch_stored(log_head);
  }
  auto& [stored_offset, stored_batch] = stored_.front();
  batch = std::move(stored_batch);
  offset_ = stored_offset + batch.size();
  stored_.pop_front();
  return true;
}

void Subscription::fetch_stored(std::uint64_t log_head) {
  auto rows = queries::stored_batches(row_.lane_id, {position_.boundary(), *offset_}, log_head);
  // What is in neither the table nor the log, every subscriber has had.
  if (rows.empty()) offset_ = log_head;
  stored_.assign(std::make_move_iterator(rows.begin()), std::make_move_iterator(rows.end()));
}

Scn Subscription::available_scn() const {
  if (!worker_.is_queue_started()) return position_.boundary();
  const LockedQueues queues;
  Lane* lane = nullptr;
  Subscriber* me = find_me(queues, lane);
  if (me == nullptr) return kNoScn;
  me->waiter = pg::this_process();
  return lane->position.boundary();
}

std::uint64_t Subscription::waiting_bytes() const {
  const LockedQueues queues;
  Lane* lane = nullptr;
  const Subscriber* me = find_me(queues, lane);
  if (me == nullptr) return 0;
  const PagedLog& log = lane->log;
  return me->committed.offset >= log.head ? log.tail - me->committed.offset : log.tail - log.head + lane->stored_bytes;
}

void Subscription::save(Scn scn, TimestampTz source_commit_time) const {
  // Comparing the old position makes it impossible to commit the same work twice.
  pg::OwnRow stored("subscription", "subscription_pkey", {{"lane_id", row_.lane_id}, {"process_id", worker_.id()}});
  if (!stored.exists() || stored.get<Scn>("scn") != row_.scn ||
      !stored.update({{"scn", scn},
                      {"commit_time", pg::Time{source_commit_time}},
                      {"update_time", pg::Time{GetCurrentTimestamp()}}})) {
    throw Failure(sqlstate::kObjectInUse, cat("the position of ", worker_.name(), " has been changed or removed"));
  }
  stored.close();
}

void Subscription::publish(Bookmark bookmark) { publish(bookmark, pg::last_commit()); }

void Subscription::publish(Bookmark bookmark, LocalLsn commit) {
  const bool is_new = bookmark.scn > row_.scn;
  row_.scn = bookmark.scn;
  const LockedQueues queues;
  Lane* lane = nullptr;
  Subscriber* me = find_me(queues, lane);
  if (me == nullptr) return;
  report_reading(*me);
  if (bookmark.scn > me->committed.scn) {
    lane->commit_lsn = std::max(lane->commit_lsn, is_new ? commit : pg::flush_later());
  }
  me->committed = {bookmark.scn, std::max(bookmark.offset, me->committed.offset)};
  if (worker_.database().queues_may_release()) queues->release(*lane);
}

}  // namespace streams::queue
