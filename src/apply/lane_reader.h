#pragma once

#include "core/batch_decoder.h"
#include "queue/subscription.h"

namespace streams::apply {

// An apply's reading of one lane: decoded batches, less the transactions that it has committed.
class LaneReader {
 public:
  // A batch that has been read, and the boundary after it.
  struct Arrival {
    core::Batch batch;
    core::StreamPosition::Fit fit;
    core::Bookmark boundary;
  };

  LaneReader(runtime::Worker& worker, queue::SubscriptionRow row)
      : worker_(worker), subscription_(worker, std::move(row)) {}

  queue::Subscription& subscription() { return subscription_; }
  core::BatchDecoder& decoder() { return decoder_; }

  // The next batch, with only its header read; null if there is none yet.
  const Arrival* peek();

  // Decodes the batch that peek() gave. It is valid until let_go() or rewind().
  Arrival& take();
  void let_go();

  // Lets go, and waits for the next part of a large transaction. False if the sender started again or the part did
  // not come: the open transaction must then be aborted, and reading goes on at a boundary.
  bool await_next_part();

  // Reads again from what is committed.
  void rewind();

  // Commits the open transaction, with the position.
  void commit(core::Bookmark position, TimestampTz source_commit_time);

 private:
  runtime::Worker& worker_;
  queue::Subscription subscription_;
  core::BatchDecoder decoder_;
  // The first `taken_` are being applied. One more may have been read ahead.
  std::deque<Arrival> arrivals_;
  std::size_t taken_ = 0;
  bool has_peeked_ = false;
  // A large transaction whose parts stopped coming. It is tried again once the lane has all of it.
  Scn stalled_scn_ = core::kNoScn;
};

}  // namespace streams::apply
