// An apply's reading of one lane.
//
// A transaction must be applied exactly once, although batches arrive again after any restart. So the position is a row
// that commits with the data, and the reader drops every transaction at or before it. After a crash or a rollback,
// reading starts again from that row.
#pragma once

#include "apply/reader/early_commits.h"
#include "apply/reader/limits.h"
#include "apply/reader/work_counts.h"
#include "apply/remote/position.h"
#include "apply/member/member_lane.h"

namespace streams::apply {

// Gives decoded batches, without the transactions that are committed or to be ignored, and only up to the apply's
// limits.
class LaneReader {
 public:
  // A batch that has been read, and the boundary after it.
  struct Arrival {
    format::Batch batch;
    format::StreamPosition::Fit fit;
    queue::Bookmark boundary;
    bool is_kept = false;
  };

  LaneReader(runtime::Worker& worker, const Limits& limits, queue::SubscriptionRow row);

  queue::Subscription& subscription() { return subscription_; }
  format::BatchDecoder& decoder() { return decoder_; }
  EarlyCommits& early_commits() { return early_commits_; }

  // Between transactions, whenever the configuration has changed.
  void reload(const ApplyContext& context);

  // The next batch, or one further ahead, with only its header read; null if there is none yet.
  const Arrival* peek(std::size_t ahead = 0);

  // Decodes the batch that peek() gave. It is valid until release() or rewind().
  Arrival& take();
  // The same without decoding it, for another process to apply.
  const Arrival& pass() { return arrivals_[taken_++]; }
  void release();

  // Releases the batches taken, and waits for the next part of a large transaction. False if the sender started again
  // or the part did not come: the open transaction must then be aborted, and reading goes on at a boundary.
  bool await_next_part();

  // Reads again from what is committed.
  void rewind();

  // Begins a transaction. Returns the SCN up to which a link's far end has transactions that are still to be read.
  Scn begin();
  // Commits the open transaction, with the position. `finish` ends its writes. Over a link that waits for answers, and
  // the position's comes with them.
  void commit(
      queue::Bookmark position, TimestampTz source_commit_time, const std::function<void()>& finish = [] {});

  // Whether the next transaction may depend on a third database's that is not applied yet.
  bool is_early() const { return member_ && member_->is_early(); }

  // The end of the last batch taken.
  Scn taken_scn() const { return taken_scn_; }

  // Whether the next transaction is known to commit at or after maximum_scn.
  bool is_at_maximum() const;

 private:
  struct Uncommitted {
    format::Transaction transaction;
    WorkCounts counts;
  };

  bool read_ahead();
  void count_arrival(const format::BatchHeader& header);
  void select_sections(Arrival& arrival);
  void keep_taken();
  void count_commit(Scn position, TimestampTz source_commit_time);

  runtime::Worker& worker_;
  const Limits& limits_;
  runtime::ApplyCounters& counters_ = worker_.state().apply;
  queue::Subscription subscription_;
  EarlyCommits early_commits_;
  std::optional<remote::Position> far_position_;
  std::optional<member::MemberLane> member_;
  format::BatchDecoder decoder_;
  std::set<std::uint32_t> ignored_;
  // The first `taken_` are being applied, and the rest have been read ahead.
  std::deque<Arrival> arrivals_;
  std::size_t taken_ = 0;
  // A used arrival, whose buffers the next batch reuses.
  Arrival spare_{};
  Scn taken_scn_ = kNoScn;
  // Whether a limit has dropped the end of the last batch. Reading must then rewind before it goes on.
  bool is_cut_ = false;
  // The transactions taken since the last commit, and how many of them count towards the limit.
  std::deque<Uncommitted> uncommitted_;
  std::uint64_t uncommitted_count_ = 0;
  // The end and part of the furthest batch read.
  std::pair<Scn, std::uint32_t> counted_{};
  // Set when a large transaction's parts stopped coming. Reading resumes only once the lane has all of it, or a mark.
  // The mark must be read, or the transaction would not be the lane's oldest, and so not exempt from flow control.
  bool is_stalled_ = false;
};

}  // namespace streams::apply
