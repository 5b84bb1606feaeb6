#pragma once

#include "apply/replay.h"

namespace streams::apply {

// Applies one lane, committing its progress with the data.
//
// Under a backlog many source transactions share a local one, at the fast pace. That may fail but never decides:
// after any error they are replayed.
class LaneApplier {
 public:
  LaneApplier(runtime::Worker& worker, queue::SubscriptionRow row)
      : worker_(worker), reader_(worker, row), admission_(worker.id(), std::move(row)) {}

  // Between transactions, whenever the configuration has changed.
  void reload() { admission_.reload(); }

  // Applies a group, or one large transaction. Returns false if there was nothing to do.
  bool step();

 private:
  void try_fast_path(core::BatchHeader first);
  void apply_group();

  runtime::Worker& worker_;
  LaneReader reader_;
  Admission admission_;
  Replay replay_{worker_, reader_, admission_};
  // Transactions up to here go one at a time.
  Scn careful_until_ = core::kNoScn;
};

}  // namespace streams::apply
