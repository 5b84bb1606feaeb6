#pragma once

#include "capture/decoding/decoding.h"
#include "capture/preparer_state.h"
#include "format/batch_decoder.h"
#include "format/batch_writer.h"
#include "runtime/background.h"
#include "runtime/worker.h"

namespace streams::capture {

// A capture's side of its preparers: further processes, each of which mines a share of the transactions.
// They last as long as the capture's process.
class Preparers {
 public:
  // Starts one fewer than `parallelism`, or as many as get a worker and a slot. The capture must hold its own slot.
  void start(const runtime::Worker& worker, Scn start, std::uint32_t parallelism);

  // The capture's own.
  Share share() const { return {0, static_cast<std::uint32_t>(members_.size()) + 1}; }
  bool is_empty() const { return members_.empty(); }

  // Lets them read WAL up to here.
  void allow(XLogRecPtr readable);

  // Writes the transaction if it is a preparer's. False if that preparer has ended: the writer may then hold a part.
  bool collect(TransactionId xid, Scn commit_scn, core::BatchWriter& writer);

  std::uint64_t change_count() const;

 private:
  struct Member {
    bool receive();

    runtime::ChildWorker process;
    PreparerBoard::Seat* seat;
    shm_mq_handle* queue;
    core::BatchDecoder decoder{};
    core::Batch batch{};
    std::size_t next_section = 0;
  };

  void launch(const runtime::Worker& worker, dsm_segment* segment, std::size_t seat);
  // Forgets those that end before they have taken their seats, and returns whether all have.
  bool await_starts();

  PreparerBoard* board_ = nullptr;
  std::deque<Member> members_;
};

}  // namespace streams::capture
