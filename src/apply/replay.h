#pragma once

#include "apply/applier.h"
#include "apply/lane_reader.h"

namespace streams::apply {

// Applies what the fast path could not: one source transaction at a time, row by row, after all earlier ones.
// Only an error here counts.
class Replay {
 public:
  Replay(runtime::Worker& worker, LaneReader& reader, Admission& admission)
      : worker_(worker), reader_(reader), admission_(admission) {}

  // Applies the batch that the reader has peeked at, or the large transaction that it begins. It may stop short, and
  // always leaves the reader at what is committed, with no transaction open.
  void step();

 private:
  void replay_batch();

  runtime::Worker& worker_;
  LaneReader& reader_;
  Admission& admission_;
};

// Applies and commits the large transaction whose first part the reader has peeked at, unless its parts stop coming.
void apply_large_transaction(LaneReader& reader, Admission& admission, Oid user, Pace pace);

}  // namespace streams::apply
