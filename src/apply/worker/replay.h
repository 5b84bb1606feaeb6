#pragma once

#include "apply/transaction/applier.h"
#include "apply/reader/lane_reader.h"
#include "apply/error_queue/cause.h"

namespace streams::apply {

// Applies what the fast path could not: one source transaction at a time, row by row, after all earlier ones.
//
// Only an error here counts. The transaction is then rolled back, read again from the lane, and written to the error
// queue in the commit that moves the position past it. Nothing is noted in between: after a crash it fails anew.
class Replay {
 public:
  Replay(runtime::Worker& worker, LaneReader& reader, Admission& admission)
      : worker_(worker), reader_(reader), admission_(admission) {}

  // Applies or queues the transactions of the batch that the reader has peeked at, or the large transaction that it
  // begins. It may stop short, and always leaves the reader at what is committed, with no transaction open.
  void step();

 private:
  // A transaction, or as much of one as a batch has. The reader may have dropped it, leaving only the position.
  struct Part {
    const Section* section;
    bool is_continued;
    queue::Bookmark boundary;
    TimestampTz commit_time;
  };

  static Part part_of(const LaneReader::Arrival& arrival);
  bool may_be_of_deleted_rows(const Cause& cause) const;
  void outlast_older_snapshots();
  void replay_batch();
  void start_over();
  void pause();
  bool waits_for_causes();
  pg::Clock::duration time_waited();
  bool replay(Part part);
  bool try_to_apply(Part part);
  bool queue(Part part);
  bool read_to_end(Part& part, const std::function<void(const Section&)>& take);

  runtime::Worker& worker_;
  LaneReader& reader_;
  Admission& admission_;
  ApplyContext context_;
  // Of the transaction that has just failed, and is still to be queued.
  std::optional<Cause> cause_;
  // The last transaction that had DDL, and the last that has had its second try.
  Scn ddl_scn_ = kNoScn;
  Scn retried_scn_ = kNoScn;
  // The last that was tried again since nothing could be missing any more, and how long the present one has waited.
  Scn complete_scn_ = kNoScn;
  Scn waiting_scn_ = kNoScn;
  pg::Clock::time_point waiting_since_;
  pg::Clock::time_point impatient_until_;
};

}  // namespace streams::apply
