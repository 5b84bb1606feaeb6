// The coordinator's work on one lane: the fast path, and the replay.
//
// The fast path applies many source transactions in one local one, here or in the apply's servers. That is several
// times as fast, but an error then belongs to no one transaction, and may even be caused by the grouping.
//
// So the fast path never decides. After any error the group is rolled back, and Replay applies the same transactions
// one at a time. Only an error there is handled or queued. A crash loses only the open local transaction.
#pragma once

#include "apply/worker/replay.h"
#include "apply/parallel/dispatcher.h"
#include "apply/worker/error_retries.h"

namespace streams::apply {

// Applies one lane, and commits its position with the data.
//
class LaneApplier {
 public:
  LaneApplier(runtime::Worker& worker, const Limits& limits, ServerPool& servers, queue::SubscriptionRow row)
      : worker_(worker),
        reader_(worker, limits, row),
        admission_(worker.id(), std::move(row)),
        dispatcher_(worker, limits, reader_, servers) {}

  // Between transactions, whenever the configuration has changed.
  void reload();

  // Applies a group or one large transaction, or keeps the servers busy until the deadline. Returns false if there was
  // nothing to do.
  bool step(pg::Clock::time_point deadline);

  bool is_at_maximum() const { return reader_.is_at_maximum(); }

 private:
  std::size_t most_batches() const { return context_.far_end ? 16'384 : 256; }

  void apply_serially(bool is_replaying);
  void try_fast_path();
  const LaneReader::Arrival& take();
  void apply_group();
  // It commits nothing if the parts stop coming.
  void apply_large_transaction();

  runtime::Worker& worker_;
  LaneReader reader_;
  Admission admission_;
  ApplyContext context_;
  Dispatcher dispatcher_;
  Replay replay_{worker_, reader_, admission_};
  ErrorRetries retries_;
  // Transactions up to here go one at a time.
  Scn replay_until_ = kNoScn;
  // The most batches in a transaction. They are fewer for a while after one has had to be halved.
  std::size_t group_batches_ = SIZE_MAX;
  // The whole ones in the open transaction.
  std::size_t taken_batches_ = 0;
  // Of all its batches.
  std::size_t taken_bytes_ = 0;
};

}  // namespace streams::apply
