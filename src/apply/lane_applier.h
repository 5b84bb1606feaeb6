#pragma once

#include "apply/applier.h"

namespace streams::apply {

// Applies one lane, committing its progress with the data.
//
// Under a backlog many source transactions share a local one, at the fast pace. That may fail but never decides:
// after any error they are replayed one at a time, row by row, and only an error there counts.
class LaneApplier {
 public:
  LaneApplier(runtime::Worker& worker, queue::SubscriptionRow row)
      : worker_(worker), subscription_(worker, std::move(row)) {}

  void set_rules(std::shared_ptr<const core::RuleBook> rules);

  // Applies a group, or one large transaction. Returns false if there was nothing to do.
  bool step();

 private:
  // A batch that has been read, and the boundary after it.
  struct Arrival {
    core::Batch batch;
    core::StreamPosition::Fit fit;
    core::Bookmark boundary;
  };

  bool peek();
  Arrival& take();
  void let_go();
  void apply_group();
  void replay_batch();
  void apply_large_transaction(Pace pace);
  bool await_next_part();
  void commit(Applier& applier, core::Bookmark position, TimestampTz source_commit_time);
  void start_over();

  runtime::Worker& worker_;
  queue::Subscription subscription_;
  core::BatchDecoder decoder_;
  std::shared_ptr<const core::RuleBook> rules_;
  std::optional<Admission> admission_;
  // The first `taken_` are being applied. One more may have been read ahead.
  std::deque<Arrival> arrivals_;
  std::size_t taken_ = 0;
  bool has_peeked_ = false;
  // Transactions up to here go one at a time.
  Scn careful_until_ = core::kNoScn;
  // A large transaction whose parts stopped coming. It is tried again once the lane has all of it.
  Scn stalled_scn_ = core::kNoScn;
};

}  // namespace streams::apply
