// The capture drives logical decoding in its own process and publishes what the miner makes of it.
//
// It resumes from wherever its lane stands, and lets the slot move only over what the lane has acknowledged. Everything
// else that it does happens at the gate, between two reads of WAL, where no transaction is being decoded.
#include "pg/server.h"

#include "capture/limits.h"
#include "capture/decoding/lookahead.h"
#include "capture/statistics.h"
#include "capture/decoding/miner.h"
#include "capture/preparers.h"
#include "capture/decoding/prefilter.h"
#include "capture/slot.h"
#include "capture/spool.h"
#include "pg/query.h"
#include "pg/wal.h"
#include "queue/publisher.h"
#include "runtime/fault_point.h"

namespace streams::capture {
namespace {

using namespace std::chrono_literals;
using runtime::FaultPoint;
using Activity = Meter::Activity;

// A mark is stored before it is acknowledged, and storing writes WAL, which calls for the next mark.
constexpr auto kMarkInterval = 10s;
constexpr auto kChoreInterval = 100ms;

class Capture {
 public:
  Capture(runtime::Worker& worker, Meter& meter, std::int64_t incarnation, const std::string& source_database)
      : worker_(worker),
        meter_(meter),
        incarnation_(incarnation),
        publisher_(queue::lane_key(incarnation)),
        tables_(source_database) {}

  [[noreturn]] void run() {
    acquire_slot(worker_, publisher_.start());
    set_up_screen(worker_.id(), worker_.parameters());
    load_settings();
    alone_until_ =
        pg::query_value<Scn>("SELECT end_scn FROM streams_catalog.lone_stretch WHERE process_id = $1", worker_.id());
    parallelism_ = wanted_parallelism();
    preparers_.start(worker_, publisher_.start(), parallelism_);
    attach_output_plugin(&miner_);
    LogicalDecodingContext* context = start_decoding(publisher_.start(), wal_, preparers_.share());
    try {
      mine(context);
    } catch (const Failure&) {
      // That is no fault: its successor fills the lane anew.
      if (!publisher_.has_lane()) proc_exit(0);
      store_rule_failure(context);
      throw;
    }
    if (Scn{context->reader->EndRecPtr} > limits_.maximum_scn()) stop_at("maximum_scn", true);
    stop_at("message_limit", limits_.disables());
  }

 private:
  void mine(LogicalDecodingContext* context) {
    pg::call([&] {
      while (writer_.is_inside_transaction() || may_send_more()) {
        const Scn end = read_record(context);
        if (end > limits_.maximum_scn()) return;
        if (!preparers_.is_empty()) collect_from_preparers(commit_in(context->reader));
        LogicalDecodingProcessRecord(context, context->reader);
        scanned_ = end;
        if (miner_.take_spooling_news()) look_ahead();
      }
    });
  }

  bool may_send_more() const { return limits_.allows_more_than(meter_.enqueued() + writer_.waiting_change_count()); }

  // Under a backlog this lets the apply work on a large transaction while it is being decoded.
  void look_ahead() {
    if (writer_.is_inside_transaction() || !preparers_.is_empty() || !may_send_more()) return;
    const std::optional<core::Transaction> next = lookahead_.next_commit(scanned_);
    // Past readable_ the gate might wait for a user's transaction, while an apply holds the locks of half of this one.
    if (next && next->commit_scn <= std::min(limits_.maximum_scn(), Scn{readable_})) miner_.send_ahead(*next);
  }

  // The rule's mend is to hold for the transaction that failed, and for all that commit later.
  void store_rule_failure(LogicalDecodingContext* context) {
    const core::Rule* rule = tables_.evaluator().failed_rule();
    if (rule == nullptr) return;
    const ReorderBufferTXN* oldest = ReorderBufferGetOldestTXN(context->reorder);
    const Scn scn = std::min(miner_.first_change(), oldest != nullptr ? Scn{oldest->first_lsn} : core::kEndlessScn);
    pg::abort_transaction();
    in_the_present(
        [&] { pg::execute("SELECT streams_catalog.store_rule_failure($1, $2, $3)", worker_.id(), rule->id, scn); });
  }

  std::uint32_t wanted_parallelism() const {
    return writer_.position() < alone_until_ ? 1
                                             : static_cast<std::uint32_t>(worker_.parameters().number("PARALLELISM"));
  }

  void collect_from_preparers(const std::optional<Commit>& commit) {
    if (!commit) return;
    const Scn commit_scn = commit->transaction.commit_scn;
    if (preparers_.collect(commit->transaction.xid, commit_scn, writer_)) return;
    writer_.abandon();
    in_the_present([&] {
      worker_.refresh();
      pg::execute(R"(INSERT INTO streams_catalog.lone_stretch VALUES ($1, $2)
                     ON CONFLICT (process_id) DO UPDATE SET end_scn = $2)",
                  worker_.id(), commit_scn);
    });
    start_anew();
  }

  [[noreturn]] void start_anew() {
    writer_.flush();
    proc_exit(0);
  }

  void publish(const std::string& batch, const core::BatchHeader& header) {
    runtime::reach(FaultPoint::CaptureBeforeEnqueue);
    meter_.enter(Activity::Enqueuing);
    while (!publisher_.offer(batch, header)) {
      meter_.enter(Activity::Paused);
      confirm();
      Spool::check_disk();
      pg::wait(1s);
    }
    meter_.note_screened(preparers_.change_count());
    meter_.note_enqueued(header);
    meter_.enter(Activity::Capturing);
    last_sent_ = pg::Clock::now();
    runtime::reach(FaultPoint::CaptureAfterEnqueue);
  }

  XLogRecPtr gate(XLogRecPtr needed) {
    pg::check_interrupts();
    // Plain transactions are mined without the local one that would do this.
    pg::call([] { AcceptInvalidationMessages(); });
    writer_.advance(scanned_);
    worker_.state().scanned_scn = scanned_;
    meter_.note_screened(preparers_.change_count());
    while (true) {
      // A rule is dated with the end of WAL while its transaction holds captures. Looking at WAL first and for holds
      // and news second, we know every rule that could be dated before what we saw.
      const XLogRecPtr flushed = GetFlushRecPtr(nullptr);
      const bool is_held = worker_.database().capture_holds > 0;
      if (worker_.is_stale()) reload();
      if (scanned_ >= limits_.maximum_scn()) stop_at("maximum_scn", true);
      if (!writer_.is_inside_transaction()) {
        if (!limits_.has_time()) stop_at("time_limit", limits_.disables());
        if (wanted_parallelism() != parallelism_) start_anew();
      }
      if (!is_held) readable_ = flushed;
      preparers_.allow(readable_);
      if (readable_ >= needed) break;
      send();
      if (pg::Clock::now() >= next_chores_) do_chores();
      if (worker_.has_failed_before()) in_the_present([&] { worker_.note_success(); });
      meter_.enter(Activity::WaitingForRedo);
      await_wal(flushed);
    }
    meter_.enter(Activity::Capturing);
    if (pg::Clock::now() >= next_chores_) do_chores();
    return readable_;
  }

  void await_wal(XLogRecPtr flushed) {
    worker_.state().awaits_commit = true;
    if (GetFlushRecPtr(nullptr) != flushed) return;
    // An asynchronous commit wakes us before the WAL writer has flushed it.
    if (raw(pg::wal_end()) == flushed) {
      unflushed_wait_ = 0ms;
    } else {
      unflushed_wait_ = std::clamp<pg::Milliseconds>(2 * unflushed_wait_, 2ms, 50ms);
    }
    const bool awaits_acknowledgement = acknowledged_ < writer_.sent_position();
    worker_.idle(unflushed_wait_ > 0ms ? unflushed_wait_ : awaits_acknowledgement ? 200ms : 1000ms);
  }

  void reload() {
    in_the_present([&] {
      worker_.refresh();
      load_settings();
    });
  }

  // Exits if its successor has to decode anew.
  void load_settings() {
    const auto found = pg::query<std::optional<Scn>>(
        R"(SELECT CASE WHEN retention > '0' THEN first_scn END
           FROM streams_catalog.capture JOIN streams_catalog.lane ON capture_id = process_id
           WHERE process_id = $1 AND incarnation = $2)",
        worker_.id(), incarnation_);
    if (found.empty() || !is_screen_current(worker_.parameters())) proc_exit(0);
    retained_from_ = std::get<0>(found.front()).value_or(core::kEndlessScn);
    limits_.load(worker_.parameters());
    tables_.load(worker_);
  }

  // The lane outlives this process, so what it has enqueued is still delivered.
  [[noreturn]] void stop_at(std::string_view parameter, bool stays_down) {
    // maximum_scn may have been lowered into a transaction that is being sent ahead. The mark has its parts discarded.
    if (writer_.is_inside_transaction()) writer_.abandon();
    writer_.advance(scanned_);
    writer_.flush();
    worker_.stop_at_limit(parameter, stays_down);
  }

  void send() {
    const Scn requested = worker_.database().requested_mark;
    const bool is_requested = writer_.sent_position() < requested && requested <= writer_.position();
    if (writer_.has_waiting_changes() || is_requested || pg::Clock::now() >= last_sent_ + kMarkInterval)
      writer_.flush();
  }

  void do_chores() {
    next_chores_ = pg::Clock::now() + kChoreInterval;
    send();
    confirm();
    Spool::check_disk();
  }

  void confirm() {
    acknowledged_ = std::min(publisher_.acknowledged(), scanned_);
    const Scn confirmed{MyReplicationSlot->data.confirmed_flush};
    const Scn needless = std::min(acknowledged_, retained_from_);
    if (needless < confirmed) return;
    if (needless > confirmed) runtime::reach(FaultPoint::CaptureBeforeConfirm);
    // Even at the same position this lets the slot give up WAL that decoding has since found needless.
    pg::call([&] { LogicalConfirmReceivedLocation(raw(needless)); });
  }

  runtime::Worker& worker_;
  Meter& meter_;
  std::int64_t incarnation_;
  Limits limits_;
  queue::Publisher publisher_;
  SourceTables tables_;
  core::BatchWriter writer_{publisher_.start(), [this](auto& batch, auto& header) { publish(batch, header); }};
  Miner miner_{tables_, writer_};
  WalReader wal_{[this](XLogRecPtr needed) { return gate(needed); }};
  Lookahead lookahead_;
  Preparers preparers_;
  std::uint32_t parallelism_ = 1;
  Scn alone_until_ = core::kNoScn;
  XLogRecPtr readable_ = InvalidXLogRecPtr;
  Scn scanned_ = core::kNoScn;
  Scn acknowledged_ = core::kNoScn;
  // The slot stays here for checkpoint_retention_time's sake.
  Scn retained_from_ = core::kEndlessScn;
  pg::Milliseconds unflushed_wait_{};
  pg::Clock::time_point last_sent_ = pg::Clock::now();
  pg::Clock::time_point next_chores_;
};

void capture_main(runtime::Worker& worker) {
  Meter meter(worker.state().capture);
  pg::in_transaction(check_server_settings);
  if (pg::query_value<bool>("SELECT first_scn IS NULL FROM streams_catalog.capture WHERE process_id = $1",
                            worker.id())) {
    make_start_point(worker);
    worker.refresh();
  }
  for (const auto& [incarnation, source_database, system_id] : pg::query<std::int64_t, std::string, std::uint64_t>(
           "SELECT incarnation, source_database, system_id FROM streams_catalog.lane WHERE capture_id = $1",
           worker.id())) {
    if (system_id != GetSystemIdentifier()) {
      throw core::gap(
          cat("capture ", worker.name(), " was made on another server, with system identifier ", system_id));
    }
    Capture(worker, meter, incarnation, source_database).run();
  }
}

}  // namespace

STREAMS_EXPORT void streams_capture_main(Datum /*argument*/) {
  pg::entry([] { runtime::Worker::run(runtime::ProcessKind::Capture, capture_main); });
}

}  // namespace streams::capture
