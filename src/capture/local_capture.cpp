// A capture of this database drives logical decoding in its own process, and publishes what the Miner makes of the
// changes.
//
// While a transaction is being decoded, the catalog caches show the past. So all else that the capture does, such as
// loading new rules, happens in await_readable_wal(), between two reads of WAL.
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
#include "capture/queries.h"
#include "runtime/standbys.h"
#include "capture/decoding/start_check.h"
#include "capture/local_capture.h"

namespace streams::capture {
namespace {

using namespace std::chrono_literals;
using runtime::FaultPoint;
using Activity = CaptureStatistics::Activity;

constexpr auto kPeriodicInterval = 100ms;

class LocalCapture final : public Capture {
 public:
  LocalCapture(runtime::Worker& worker, CaptureStatistics& statistics, std::int64_t incarnation,
               const std::string& source_database)
      : Capture(worker, statistics, incarnation), tables_(source_database) {}

 private:
  std::string_view mine() override {
    acquire_slot(worker_, publisher_.start());
    load_settings();
    serial_until_ = queries::capture(worker_.id()).serial_until;
    parallelism_ = wanted_parallelism();
    preparers_.start(worker_, publisher_.start(), parallelism_);
    attach_output_plugin(&miner_);
    context_ = start_decoding(publisher_.start(), wal_, preparers_.share());
    decode(context_);
    return Scn{context_->reader->EndRecPtr} > limits_.maximum_scn() ? "maximum_scn" : "message_limit";
  }

  std::uint64_t changes_of_others() const override { return preparers_.change_count(); }

  void decode(LogicalDecodingContext* context) {
    pg::call([&] {
      while (writer_.is_inside_transaction() || may_send_more()) {
        const Scn end = read_record(context);
        if (end > limits_.maximum_scn()) return;
        if (!start_check_.is_over()) start_check_.check(context, publisher_.start(), worker_.name());
        if (!preparers_.is_empty()) collect_from_preparers(commit_in(context->reader));
        decode_record(context);
        scanned_ = end;
        if (miner_.take_has_spooled()) look_ahead();
      }
    });
  }

  // Under a backlog this lets the apply work on a large transaction while it is being decoded.
  void look_ahead() {
    if (writer_.is_inside_transaction() || !preparers_.is_empty() || !may_send_more()) return;
    const std::optional<format::Transaction> next = lookahead_.next_commit(scanned_);
    // Beyond readable_ we might have to wait for a user's transaction, while an apply has locked half of this one's
    // rows.
    if (next && next->commit_scn <= std::min(limits_.maximum_scn(), Scn{readable_})) miner_.send_ahead(*next);
  }

  // Once the rule is fixed, the fix must apply to the transaction that failed, and to all that commit later.
  void note_failure() override {
    const rules::Rule* rule = tables_.evaluator().failed_rule();
    if (rule == nullptr) return;
    const Scn scn = std::min(miner_.first_change(), oldest_open_transaction(context_));
    pg::abort_transaction();
    in_the_present([&] { queries::store_rule_failure(worker_.id(), rule->id, scn); });
  }

  std::uint32_t wanted_parallelism() const {
    return writer_.position() < serial_until_ ? 1
                                              : static_cast<std::uint32_t>(worker_.parameters().number("PARALLELISM"));
  }

  void collect_from_preparers(const std::optional<Commit>& commit) {
    if (!commit) return;
    const Scn commit_scn = commit->transaction.commit_scn;
    if (preparers_.collect(commit->transaction.xid, commit_scn, writer_)) return;
    writer_.abandon();
    in_the_present([&] {
      worker_.refresh();
      queries::set_serial_until(worker_.id(), commit_scn);
    });
    start_anew();
  }

  [[noreturn]] void start_anew() {
    writer_.flush();
    proc_exit(0);
  }

  XLogRecPtr await_readable_wal(XLogRecPtr needed) {
    pg::check_interrupts();
    // Starting a transaction would do this, but plain transactions are mined without one.
    pg::call([] { AcceptInvalidationMessages(); });
    writer_.advance(scanned_);
    worker_.state().scanned_scn = scanned_;
    statistics_.note_decoded(preparers_.change_count());
    while (true) {
      // A transaction that changes rules suspends the captures, and gives the rules the end of WAL as their start. By
      // reading the WAL position first and those two signals second, we know every rule that starts before that
      // position.
      const XLogRecPtr flushed = GetFlushRecPtr(nullptr);
      const bool is_suspended = worker_.database().capture_suspensions > 0;
      if (worker_.is_stale()) reload();
      if (scanned_ >= limits_.maximum_scn()) stop_at("maximum_scn");
      if (!writer_.is_inside_transaction()) {
        if (!limits_.has_time()) stop_at("time_limit");
        if (wanted_parallelism() != parallelism_) start_anew();
      }
      const XLogRecPtr replicated = raw(runtime::within_standbys(LocalLsn{flushed}));
      if (!is_suspended) readable_ = std::max(readable_, replicated);
      preparers_.allow(readable_);
      if (readable_ >= needed) break;
      send(worker_.database().requested_mark);
      if (pg::Clock::now() >= next_periodic_work_) do_periodic_work();
      if (worker_.has_failed_before()) in_the_present([&] { worker_.note_success(); });
      statistics_.enter(replicated < flushed ? Activity::WaitingForStandby : Activity::WaitingForRedo);
      replicated < flushed ? await_standbys() : await_wal(flushed);
    }
    standby_wait_ = 0ms;
    statistics_.enter(Activity::Capturing);
    if (pg::Clock::now() >= next_periodic_work_) do_periodic_work();
    return readable_;
  }

  // A standby's reply wakes nobody.
  void await_standbys() {
    standby_wait_ = std::clamp<pg::Milliseconds>(2 * standby_wait_, 1ms, 100ms);
    worker_.idle(standby_wait_);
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

  void load_settings() {
    retained_from_ = load_lane().retained_from.value_or(kEndlessScn);
    clone_slots_ = queries::slots_of_clones(worker_.id());
    tables_.load(worker_);
  }

  void do_periodic_work() {
    next_periodic_work_ = pg::Clock::now() + kPeriodicInterval;
    send(worker_.database().requested_mark);
    confirm();
    Spool::check_disk();
  }

  void confirm() override {
    acknowledged_ = std::min(publisher_.acknowledged(), scanned_);
    const Scn confirmed{MyReplicationSlot->data.confirmed_flush};
    Scn needless = std::min(acknowledged_, retained_from_);
    if (runtime::has_standbys()) {
      // A clone may have been made since.
      if (worker_.is_stale()) return;
      needless = std::min(needless, oldest_position_of(clone_slots_));
    }
    if (needless < confirmed) return;
    if (needless > confirmed) runtime::reach(FaultPoint::CaptureBeforeConfirm);
    // Even at the same position this lets the slot give up WAL that decoding has since found needless.
    pg::call([&] { LogicalConfirmReceivedLocation(raw(needless)); });
  }

  SourceTables tables_;
  LogicalDecodingContext* context_ = nullptr;
  Miner miner_{tables_, writer_};
  WalReader wal_{[this](XLogRecPtr needed) { return await_readable_wal(needed); }};
  Lookahead lookahead_;
  Preparers preparers_;
  std::uint32_t parallelism_ = 1;
  Scn serial_until_ = kNoScn;
  XLogRecPtr readable_ = InvalidXLogRecPtr;
  Scn acknowledged_ = kNoScn;
  // The slot stays here for checkpoint_retention_time's sake.
  Scn retained_from_ = kEndlessScn;
  // After a failover a clone's slot may have to be copied from this one again.
  std::vector<std::string> clone_slots_;
  StartCheck start_check_;
  pg::Milliseconds standby_wait_{};
  pg::Milliseconds unflushed_wait_{};
  pg::Clock::time_point next_periodic_work_;
};

}  // namespace

std::unique_ptr<Capture> open_local_capture(runtime::Worker& worker, CaptureStatistics& statistics) {
  pg::in_transaction(check_server_settings);
  const queries::CaptureRow row = queries::capture(worker.id());
  if (row.stream_id.empty()) return nullptr;
  if (!row.first_scn) {
    make_start_point(worker);
    worker.refresh();
  }
  const std::optional<queries::CaptureLane> lane = queries::lane(worker.id());
  if (!lane) return nullptr;
  if (lane->system_id != GetSystemIdentifier()) {
    throw gap(cat("capture ", worker.name(), " was made on another server, with system identifier ", lane->system_id));
  }
  return std::make_unique<LocalCapture>(worker, statistics, lane->incarnation, row.source_database);
}

}  // namespace streams::capture
