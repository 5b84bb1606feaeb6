#pragma once

#include "queue/shared_queues.h"
#include "runtime/worker.h"
#include "queue/queries.h"

namespace streams::queue {

using SubscriptionRow = queries::SubscriptionRow;

// One worker's reading of one lane, from the queue table and then from the log.
class Subscription {
 public:
  Subscription(const runtime::Worker& worker, SubscriptionRow row);

  const SubscriptionRow& row() const { return row_; }

  // The next batch that is not a duplicate; its body is not yet checked. If there is none, this process is woken when
  // there may be.
  std::optional<format::StreamPosition::Fit> next(std::string& batch, format::BatchHeader& header);

  // The last transaction boundary that next() has passed.
  Bookmark boundary() const { return boundary_; }
  Scn committed_scn() const { return row_.scn; }
  bool is_inside_transaction() const { return position_.is_inside_transaction(); }

  // How far the lane has whole transactions.
  Scn available_scn() const;
  // How far it had them when next() last looked.
  Scn seen_scn() const { return seen_scn_; }
  // About how much the lane has beyond what is committed.
  std::uint64_t waiting_bytes() const;

  // Reads again from what is committed, passing over everything up to `skipped`.
  void rewind(Scn skipped = kNoScn);

  // Writes the position in the current transaction. Once that has committed, call publish().
  void save(Scn scn, TimestampTz source_commit_time) const;
  void publish(Bookmark bookmark);
  // The same for a position that another process saved, in a commit that ends at `commit`.
  void publish(Bookmark bookmark, LocalLsn commit);

  // A propagation's counters, which the lane keeps for the views and for its next worker.
  SenderStatistics sender_statistics() const;
  void report(const SenderStatistics& statistics) const;

 private:
  void report_reading(Subscriber& me);
  bool fetch(std::string& batch);
  void fetch_stored(std::uint64_t log_head);
  Subscriber* find_me(const LockedQueues& queues, Lane*& lane) const;

  const runtime::Worker& worker_;
  SubscriptionRow row_;
  format::StreamPosition position_;
  Bookmark boundary_;
  Scn seen_scn_ = kNoScn;
  // Unknown until the manager has put the subscriber in the lane.
  std::optional<std::uint64_t> offset_;
  // The messages read since the lane was last told. What is read again after a rewind counts once.
  std::uint64_t unreported_messages_ = 0;
  std::uint64_t counted_until_ = 0;
  std::deque<queries::StoredBatch> stored_;
};

}  // namespace streams::queue
