// A downstream capture reads a stock server's changes over the replication protocol. Its SCNs are that server's.
//
// What a local capture finds in WAL, such as table events, heartbeats and the values of sequences, this one asks for
// over a second connection. It then writes a *mark* into the source's WAL, and sends what it has found as a transaction
// of its own when the stream gets there.
#include "pg/server.h"

#include "capture/downstream/downstream_capture.h"

#include "capture/downstream/inspector.h"
#include "capture/downstream/translator.h"
#include "pg/query.h"
#include "runtime/fault_point.h"

namespace streams::capture::downstream {
namespace {

using namespace std::chrono_literals;
using Activity = CaptureStatistics::Activity;
using Kind = format::ControlMessage::Kind;
namespace pgoutput = format::pgoutput;

constexpr auto kPeriodicInterval = 100ms;
constexpr auto kStatusInterval = 1s;
constexpr auto kInspectionInterval = 2s;
constexpr TimestampTz kBacklogMicroseconds = 100'000;
// While the stream is far behind, older messages give way to newer ones.
constexpr std::size_t kMostWaitingMarks = 1000;

// What is to be sent at a mark.
struct Mark {
  TimestampTz time = 0;
  bool is_inspection = false;
  std::vector<std::pair<Kind, std::string>> messages{};
};

class DownstreamCapture final : public Capture {
 public:
  DownstreamCapture(runtime::Worker& worker, CaptureStatistics& statistics, const capture::queries::CaptureLane& lane,
                    std::unique_ptr<SourceLink> source)
      : Capture(worker, statistics, lane.incarnation), system_id_(lane.system_id), source_(std::move(source)) {}

 private:
  std::string_view mine() override {
    load_lane();
    scanned_ = publisher_.start();
    stored_witness_ = witness_ = source_->check_source(system_id_, scanned_);
    for (const Scn scn : queries::inspections_after(worker_.id(), scanned_)) marks_[scn].is_inspection = true;
    connect();
    for (std::uint64_t count = 1; limit_.empty(); ++count) {
      const std::optional<std::string_view> bytes = read_stream(*stream_, false);
      if (bytes) take(pgoutput::read_frame(*bytes));
      if (!limit_.empty()) break;
      if (std::exchange(must_reconnect_, false)) connect();
      if (!bytes || count % 256 == 0) attend(!bytes);
    }
    end_transaction();
    return limit_;
  }

  // A new connection begins with no transaction open, and with the source's caches empty.
  void connect() {
    end_transaction();
    writer_.flush();
    stream_.reset();
    stream_ = source_->connect();
    const std::string encoding = stream_->server_encoding();
    translator_.emplace(Translator::Source{worker_.id(), source_->source_database(), source_->object_name(), encoding,
                                           SourceMeaning(*stream_), source_->is_binary()},
                        writer_);
    // A value that this database's encoding lacks must not stop the stream here.
    stream_->run(cat("SET client_encoding = '", encoding, "'"));
    source_->start_stream(*stream_, writer_.position(), true);
    reader_ = {};
    last_heard_ = pg::Clock::now();
  }

  static void end_transaction() {
    if (IsTransactionState()) pg::commit_transaction();
  }

  void take(const pgoutput::Frame& frame) {
    has_heard_ = true;
    received_ = std::max(received_, frame.position);
    if (frame.message.empty()) {
      if (frame.wants_reply) report(false);
      if (translator_->is_between_transactions()) reach(frame.position);
      return;
    }
    pgoutput::Message message = reader_.read(frame.message);
    translator_->enter(reader_.subtransaction(), frame.position);
    std::visit([this](auto& each) { take(each); }, message);
  }

  template <typename Message>
  void take(Message& message) {
    translator_->take(message);
  }

  // Part of a transaction may have been sent, so only a new worker can read it again.
  void take(pgoutput::Relation& relation) {
    if (translator_->take(relation)) return;
    queries::require_text(worker_.id());
    end_transaction();
    proc_exit(0);
  }

  void take(pgoutput::Origin& /*origin*/) {}
  void take(pgoutput::StreamStart& start) {
    is_behind_ = true;
    translator_->begin_block(start.xid);
  }
  void take(pgoutput::StreamStop& /*stop*/) { translator_->end_block(); }
  void take(pgoutput::StreamAbort& abort) { translator_->abort_streamed(abort.xid, abort.subtransaction); }

  void take(pgoutput::Begin& begin) {
    open_ = begin.transaction;
    is_behind_ = open_.commit_time < GetCurrentTimestamp() - kBacklogMicroseconds;
    if (may_begin(open_)) translator_->begin(open_);
  }

  void take(pgoutput::Commit& /*commit*/) {
    if (translator_->commit()) note_witness(open_.commit_scn, open_.commit_time);
    scanned_ = open_.commit_scn;
  }

  void take(pgoutput::StreamCommit& commit) {
    if (!may_begin(commit.transaction)) return;
    must_reconnect_ = !translator_->commit_streamed(commit.transaction);
    if (must_reconnect_) return;
    note_witness(commit.transaction.commit_scn, 0);
    scanned_ = commit.transaction.commit_scn;
  }

  void note_witness(Scn scn, TimestampTz commit_time) {
    worker_.state().capture.change_scn = scn;
    if (scn <= witness_.scn) return;
    witness_.scn = scn;
    witness_.commit_time = commit_time;
  }

  bool may_begin(const format::Transaction& transaction) {
    if (transaction.commit_scn <= writer_.position())
      throw Failure(sqlstate::kProtocolViolation, "the source has sent a transaction out of order");
    statistics_.enter(Activity::Capturing);
    reach(Scn{raw(transaction.commit_scn) - 1});
    if (limit_.empty() && transaction.commit_scn > limits_.maximum_scn()) limit_ = "maximum_scn";
    if (limit_.empty() && !may_send_more()) limit_ = "message_limit";
    if (!limit_.empty() || must_reconnect_) return false;
    worker_.state().scanned_scn = transaction.commit_scn;
    return true;
  }

  // Between transactions: all that commits up to the SCN has been taken.
  void reach(Scn scn) {
    // A transaction that changes rules suspends the captures, and then asks the source where they start.
    while (worker_.database().capture_suspensions > 0) pg::wait(1ms);
    if (worker_.is_stale()) reload();
    if (scn >= limits_.maximum_scn()) limit_ = "maximum_scn";
    scn = std::min(scn, limits_.maximum_scn());
    while (!marks_.empty() && marks_.begin()->first <= scn && !must_reconnect_) {
      const auto mark = marks_.extract(marks_.begin());
      send_mark(mark.key(), mark.mapped());
    }
    if (!must_reconnect_) writer_.advance(scn);
    scanned_ = writer_.position();
  }

  void send_mark(Scn scn, const Mark& mark) {
    std::vector<format::ControlMessage> messages;
    for (const auto& [kind, payload] : mark.messages) messages.push_back({kind, payload});
    // An open transaction has been described by the old facts. Older versions of the source also go on ignoring a table
    // that such a transaction was writing to while it was published.
    must_reconnect_ = translator_->add_transaction({0, scn, mark.time != 0 ? mark.time : GetCurrentTimestamp()},
                                                   mark.is_inspection, messages);
  }

  void reload() {
    end_transaction();
    worker_.refresh();
    load_lane();
    translator_->load_rules();
    next_inspection_ = {};
    next_periodic_work_ = {};
  }

  void attend(bool is_drained) {
    pg::check_interrupts();
    const auto now = pg::Clock::now();
    const bool is_flowing = std::exchange(has_heard_, false);
    if (is_flowing) last_heard_ = now;
    const bool naps = is_drained && is_flowing && is_behind_;
    const bool is_idle = is_drained && !naps;
    if (!stream_->is_busy())
      throw link::connection_failure(source_->source_database(), "the server has ended the stream");
    if (now >= next_status_) confirm();
    const bool is_between = translator_->is_between_transactions();
    if (is_between || is_idle) end_transaction();
    if (is_between) {
      if (worker_.is_stale()) reload();
      if (!limits_.has_time()) limit_ = "time_limit";
      if (!may_send_more()) limit_ = "message_limit";
      worker_.state().scanned_scn = scanned_;
      statistics_.note_decoded(0);
      const bool is_due = now >= next_periodic_work_ || worker_.database().mark_requests != served_requests_;
      if (is_due || is_idle) send(requested_);
      // The next worker goes on from what has been sent, so the witness must keep up with that.
      store_witness(witness_.scn > stored_witness_.scn && writer_.sent_position() > stored_witness_.until);
      if (is_due) do_periodic_work();
    }
    if (is_idle && limit_.empty()) idle(is_between);
    // The source sends each message by itself. Waking us for every one would slow it down.
    if (naps) pg::wait(20ms);
  }

  void idle(bool is_between) {
    if (is_between && marks_.empty() && writer_.position() >= requested_) statistics_.enter(Activity::WaitingForRedo);
    if (pg::Clock::now() > last_heard_ + source_->network_timeout()) {
      // A sender that is passing over a large transaction says nothing either.
      if (const ServerState server = source_->state(); !server.is_active || server.is_idle)
        throw link::silence_failure(source_->source_database(), "answer", source_->network_timeout());
      last_heard_ = pg::Clock::now();
    }
    const pg::Milliseconds pause = std::clamp<pg::Milliseconds>(pg::until(next_inspection_), 1ms, kPeriodicInterval);
    worker_.idle(pause, stream_->socket(), WL_SOCKET_READABLE);
  }

  void do_periodic_work() {
    const auto began = pg::Clock::now();
    const std::uint32_t requests = worker_.database().mark_requests;
    if (std::exchange(served_requests_, requests) != requests) {
      sync_time_ = GetCurrentTimestamp();
      next_inspection_ = {};
    }
    Mark mark{GetCurrentTimestamp()};
    if (auto beat = queries::take_due_beat(worker_.id())) mark.messages.emplace_back(Kind::Heartbeat, std::move(*beat));
    const bool is_synced = began >= next_inspection_ && inspect(mark);
    if (is_synced || !mark.messages.empty()) {
      const Scn scn = source_->write_mark();
      if (marks_.size() < kMostWaitingMarks) marks_[scn] = std::move(mark);
      if (is_synced) queries::note_synced(worker_.id(), requested_ = scn, pg::Time{std::exchange(sync_time_, 0)});
      // The source answers with how far it has read.
      report(true);
    }
    if (worker_.has_failed_before() && scanned_ > publisher_.start()) worker_.note_success();
    store_witness(began >= next_witness_);
    Spool::check_disk();
    next_periodic_work_ = std::min(pg::Clock::now() + kPeriodicInterval, next_inspection_);
  }

  // Returns whether somebody waits for this inspection, and it has left nothing to do.
  bool inspect(Mark& mark) {
    const auto began = pg::Clock::now();
    if (source_->has_link_changed())
      throw link::connection_failure(source_->source_database(), "its options have changed");
    const ServerState server = source_->state();
    worker_.state().capture.available_scn = server.wal_end;
    worker_.state().capture.restart_scn = server.restart;
    const Inspector::Outcome outcome = inspector_.inspect(writer_.position());
    runtime::reach(runtime::FaultPoint::CaptureAfterInspection);
    if (outcome.found_at != kNoScn) {
      marks_[outcome.found_at] = {GetCurrentTimestamp(), true};
      queries::prune_source_tables(worker_.id(), server.confirmed);
    }
    // A waiting ALTER TABLE holds up the table's users, so those get the greater part of the time.
    const auto took = pg::Clock::now() - began;
    retry_pause_ = outcome.is_done ? 0ms : std::clamp<pg::Clock::duration>(2 * retry_pause_, 10ms, 1s);
    next_inspection_ =
        pg::Clock::now() + (outcome.is_done ? std::max<pg::Clock::duration>(kInspectionInterval, 50 * took)
                                            : std::max(retry_pause_, 4 * took));
    const bool is_synced = outcome.is_done && sync_time_ != 0;
    for (const queries::SequenceJob& job : queries::sequence_jobs(worker_.id(), !is_synced)) {
      for (std::string& payload :
           queries::sequence_messages(job.sender_id, source_->ask(queries::kReadSequences, {job.request})))
        mark.messages.emplace_back(Kind::SequenceValues, std::move(payload));
    }
    return is_synced;
  }

  void store_witness(bool is_due) {
    witness_.until = std::max({witness_.until, witness_.scn, writer_.sent_position()});
    if (!is_due || witness_.until == stored_witness_.until) return;
    queries::store_witness(worker_.id(), stored_witness_ = witness_);
    next_witness_ = pg::Clock::now() + kStatusInterval;
  }

  void confirm() override {
    next_status_ = pg::Clock::now() + kStatusInterval;
    const Scn acknowledged = std::min(publisher_.acknowledged(), scanned_);
    if (std::exchange(confirmed_, acknowledged) < acknowledged)
      runtime::reach(runtime::FaultPoint::CaptureBeforeConfirm);
    report(pg::Clock::now() > last_heard_ + source_->network_timeout() / 3);
    // While the queue is full nothing is read, and a source that is shutting down would wait for that.
    if (worker_.state().capture.activity == Activity::Paused) source_->state();
  }

  // A source that shuts down waits until all that it has sent is reported as flushed, unless nothing is reported so.
  void report(bool wants_reply) {
    stream_->send(pgoutput::status_update(received_, confirmed_, GetCurrentTimestamp(), false));
    stream_->send(pgoutput::status_update(received_, kNoScn, GetCurrentTimestamp(), wants_reply));
  }

  void note_failure() override {
    pg::abort_transaction();
    if (!translator_) return;
    store_witness(true);
    // Once the rule is fixed, the fix must apply to the transaction that failed, and to all that commit later.
    if (const rules::Rule* rule = translator_->evaluator().failed_rule())
      capture::queries::store_rule_failure(worker_.id(), rule->id, translator_->oldest_judgement());
  }

  std::uint64_t system_id_;
  std::unique_ptr<SourceLink> source_;
  Inspector inspector_{worker_.id(), *source_};
  std::unique_ptr<link::CopyConnection> stream_;
  pgoutput::Reader reader_;
  std::optional<Translator> translator_;
  format::Transaction open_;
  std::map<Scn, Mark> marks_;
  queries::Witness witness_;
  queries::Witness stored_witness_;
  std::string_view limit_;
  bool must_reconnect_ = false;
  bool has_heard_ = false;
  // Whether the source is working off a backlog.
  bool is_behind_ = false;
  Scn received_ = kNoScn;
  Scn confirmed_ = kNoScn;
  // The mark that wait_for_sync waits for. A worker begins by making one, since a request may be older than it.
  Scn requested_ = kNoScn;
  std::uint32_t served_requests_ = worker_.database().mark_requests;
  TimestampTz sync_time_ = GetCurrentTimestamp();
  pg::Clock::duration retry_pause_{};
  pg::Clock::time_point last_heard_;
  pg::Clock::time_point next_status_;
  pg::Clock::time_point next_witness_;
  pg::Clock::time_point next_inspection_;
  pg::Clock::time_point next_periodic_work_;
};

}  // namespace

std::unique_ptr<Capture> open_capture(runtime::Worker& worker, CaptureStatistics& statistics) {
  auto source = std::make_unique<SourceLink>(worker);
  if (!capture::queries::capture(worker.id()).first_scn) {
    source->make_start_point();
    worker.refresh();
  }
  const std::optional<capture::queries::CaptureLane> lane = capture::queries::lane(worker.id());
  if (!lane) return nullptr;
  return std::make_unique<DownstreamCapture>(worker, statistics, *lane, std::move(source));
}

}  // namespace streams::capture::downstream
