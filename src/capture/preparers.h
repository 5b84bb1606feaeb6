#pragma once

#include "capture/decoding/decoding.h"
#include "capture/preparer_state.h"
#include "format/batch_decoder.h"
#include "format/batch_writer.h"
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
  bool collect(TransactionId xid, Scn commit_scn, format::BatchWriter& writer);

  std::uint64_t change_count() const;

 private:
  struct Member {
    bool receive();

    PreparerState::Preparer* shared;
    runtime::HelperQueue queue;
    format::BatchDecoder decoder{};
    format::Batch batch{};
    std::size_t next_section = 0;
  };

  PreparerState* state_ = nullptr;
  std::deque<Member> members_;
};

}  // namespace streams::capture
