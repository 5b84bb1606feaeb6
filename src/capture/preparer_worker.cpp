// A preparer decodes the same WAL as its capture, on a temporary copy of the slot, and sends it the batches of its
// share of the transactions. After any error it just exits, and the capture decodes that transaction itself.
#include "pg/server.h"

#include "capture/decoding/decoding.h"
#include "capture/decoding/miner.h"
#include "capture/preparer_state.h"
#include "capture/decoding/prefilter.h"
#include "capture/slot.h"
#include "pg/memory.h"
#include "capture/queries.h"

namespace streams::capture {
namespace {

using namespace std::chrono_literals;

class Preparer {
 public:
  Preparer(runtime::Worker& worker, const runtime::HelperAttachment& pool)
      : worker_(worker),
        state_(*static_cast<PreparerState*>(pool.state)),
        own_state_(state_.preparers.at(pool.number)),
        queue_(pool.queue),
        tables_(queries::capture(worker.id()).source_database) {}

  [[noreturn]] void run() {
    worker_.name_as(cat("CP", state_.capture_number < 10 ? "0" : "", state_.capture_number));
    acquire_copy_of_slot(worker_);
    set_up_prefilter(worker_.id(), worker_.parameters());
    tables_.load(worker_);
    own_state_.waiter = pg::this_process();
    pg::wake(state_.capture);
    while (state_.share_count == 0) pg::wait(1s);

    attach_output_plugin(&miner_);
    LogicalDecodingContext* context = start_decoding(state_.start, wal_, {own_state_.share, state_.share_count});
    pg::call([&] {
      for (;;) {
        const Scn end = read_record(context);
        decode_record(context);
        scanned_ = end;
      }
    });
    pg_unreachable();
  }

 private:
  void send(const std::string& batch) {
    own_state_.changes = decoded_counts().changes;
    if (!queue_.send(batch)) proc_exit(0);
  }

  XLogRecPtr await_readable_wal(XLogRecPtr needed) {
    writer_.advance(scanned_);
    writer_.flush();
    // Decoding never restarts from this temporary slot, so it need not keep WAL that has been read.
    if (pg::Clock::now() >= next_confirmation_ && raw(scanned_) >= MyReplicationSlot->data.confirmed_flush) {
      pg::call([&] { LogicalConfirmReceivedLocation(raw(scanned_)); });
      next_confirmation_ = pg::Clock::now() + 100ms;
    }
    for (;; worker_.idle(1s)) {
      pg::check_interrupts();
      if (state_.readable < needed) Spool::check_disk();
      pg::call([] { AcceptInvalidationMessages(); });
      const XLogRecPtr readable = state_.readable;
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
  PreparerState& state_;
  PreparerState::Preparer& own_state_;
  runtime::HelperQueue queue_;
  SourceTables tables_;
  format::BatchWriter writer_{state_.start, [this](auto& batch, auto&) { send(batch); }};
  Miner miner_{tables_, writer_};
  WalReader wal_{[this](XLogRecPtr needed) { return await_readable_wal(needed); }};
  Scn scanned_ = kNoScn;
  pg::Clock::time_point next_confirmation_;
};

void preparer_main(runtime::Worker& worker) {
  MemoryContextSwitchTo(TopMemoryContext);
  if (const auto pool = runtime::HelperAttachment::attach(kPreparerKind)) Preparer(worker, *pool).run();
}

}  // namespace

STREAMS_EXPORT void streams_preparer_main(Datum /*argument*/) {
  pg::entry([] { runtime::Worker::assist(runtime::ProcessKind::Capture, preparer_main); });
}

}  // namespace streams::capture
