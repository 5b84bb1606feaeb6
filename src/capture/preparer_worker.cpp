// A preparer decodes the same WAL as its capture, on a temporary copy of its slot, and sends it the batches of its
// share. It decides nothing: after any fault it exits, and the capture mines that transaction itself.
#include "pg/server.h"

#include "capture/decoding/decoding.h"
#include "capture/decoding/miner.h"
#include "capture/preparer_state.h"
#include "capture/decoding/prefilter.h"
#include "capture/slot.h"
#include "pg/memory.h"
#include "pg/query.h"
#include "runtime/background.h"

namespace streams::capture {
namespace {

using namespace std::chrono_literals;

class Preparer {
 public:
  Preparer(runtime::Worker& worker, dsm_segment* segment, std::size_t seat)
      : worker_(worker),
        board_(*static_cast<PreparerBoard*>(dsm_segment_address(segment))),
        seat_(board_.seats.at(seat)),
        queue_(pg::call([&] {
          auto* queue = static_cast<shm_mq*>(board_.queue_of(seat));
          shm_mq_set_sender(queue, MyProc);
          return shm_mq_attach(queue, segment, nullptr);
        })),
        tables_(pg::query_value<std::string>(
            "SELECT source_database FROM streams_catalog.capture WHERE process_id = $1", worker.id())) {}

  [[noreturn]] void run() {
    worker_.name_as(cat("CP", board_.capture_number < 10 ? "0" : "", board_.capture_number));
    acquire_copy_of_slot(worker_);
    set_up_screen(worker_.id(), worker_.parameters());
    tables_.load(worker_);
    seat_.waiter = pg::this_process();
    pg::wake(board_.capture);
    while (board_.share_count == 0) pg::wait(1s);

    attach_output_plugin(&miner_);
    LogicalDecodingContext* context = start_decoding(board_.start, wal_, {seat_.share, board_.share_count});
    pg::call([&] {
      for (;;) {
        const Scn end = read_record(context);
        LogicalDecodingProcessRecord(context, context->reader);
        scanned_ = end;
      }
    });
    pg_unreachable();
  }

 private:
  void send(const std::string& batch) {
    seat_.changes = screened().changes;
    if (pg::call([&] { return shm_mq_send(queue_, batch.size(), batch.data(), false, true); }) != SHM_MQ_SUCCESS) {
      proc_exit(0);
    }
  }

  XLogRecPtr gate(XLogRecPtr needed) {
    writer_.advance(scanned_);
    writer_.flush();
    // Nobody ever starts again from this slot, so it need hold nothing that has been read.
    if (pg::Clock::now() >= next_confirmation_ && raw(scanned_) >= MyReplicationSlot->data.confirmed_flush) {
      pg::call([&] { LogicalConfirmReceivedLocation(raw(scanned_)); });
      next_confirmation_ = pg::Clock::now() + 100ms;
    }
    for (;; worker_.idle(1s)) {
      pg::check_interrupts();
      if (board_.readable < needed) Spool::check_disk();
      pg::call([] { AcceptInvalidationMessages(); });
      const XLogRecPtr readable = board_.readable;
      if (worker_.is_stale()) {
        in_the_present([&] {
          worker_.refresh();
          tables_.load(worker_);
        });
      }
      if (readable >= needed) return readable;
    }
  }

  runtime::Worker& worker_;
  PreparerBoard& board_;
  PreparerBoard::Seat& seat_;
  shm_mq_handle* queue_;
  SourceTables tables_;
  core::BatchWriter writer_{board_.start, [this](auto& batch, auto&) { send(batch); }};
  Miner miner_{tables_, writer_};
  WalReader wal_{[this](XLogRecPtr needed) { return gate(needed); }};
  Scn scanned_ = core::kNoScn;
  pg::Clock::time_point next_confirmation_;
};

void preparer_main(runtime::Worker& worker) {
  const runtime::WorkerArguments arguments = runtime::my_arguments();
  MemoryContextSwitchTo(TopMemoryContext);
  dsm_segment* segment = pg::call([&] { return dsm_attach(arguments.segment); });
  if (segment != nullptr) Preparer(worker, segment, arguments.seat).run();
}

}  // namespace

STREAMS_EXPORT void streams_preparer_main(Datum /*argument*/) {
  pg::entry([] { runtime::Worker::assist(runtime::ProcessKind::Capture, preparer_main); });
}

}  // namespace streams::capture
