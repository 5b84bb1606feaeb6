// An apply server takes one group at a time from its coordinator. It never decides anything: a group that fails in any
// way is rolled back, and the coordinator applies it again.
#include "pg/server.h"

#include "apply/reader/early_commits.h"
#include "apply/transaction/lock_waits.h"
#include "apply/reader/work_counts.h"
#include "apply/parallel/row_claims.h"
#include "apply/parallel/group_order.h"
#include "pg/query.h"
#include "pg/settings.h"
#include "pg/wal.h"
#include "runtime/background.h"
#include "runtime/fault_point.h"

namespace streams::parallel {
namespace {

using apply::Applier;
using apply::Section;
using runtime::ServerActivity;

class Server {
 public:
  Server(runtime::Worker& worker, Board& board, std::size_t seat, shm_mq_handle* queue)
      : worker_(worker), board_(board), counters_(board.counters_of(seat)), queue_(queue) {}

  [[noreturn]] void run() {
    counters_.pid = MyProcPid;
    counters_.activity = ServerActivity::Idle;
    pg::wake(board_.coordinator->waiter);
    while (true) {
      std::memcpy(&assignment_, receive().data(), sizeof assignment_);
      counters_.commit_scn = assignment_.end_scn;
      counters_.activity = ServerActivity::Executing;
      Turn turn(board_, assignment_.number, counters_);
      batches_.resize(assignment_.batch_count);
      for (core::Batch& batch : batches_) batch.bytes = receive();
      turn.end(try_group(turn));
      // Only the first few keep their memory, or each would in time hold on to a full batch's.
      batches_.resize(std::min(batches_.size(), kKeptBatches));
    }
  }

 private:
  static constexpr std::size_t kKeptBatches = 8;

  // Exits once the coordinator has let this server go.
  std::string_view receive() {
    while (true) {
      Size size = 0;
      void* bytes = nullptr;
      const pg::MemoryScope lasting(TopMemoryContext);
      const shm_mq_result result = pg::call([&] { return shm_mq_receive(queue_, &size, &bytes, true); });
      if (result == SHM_MQ_SUCCESS) return {static_cast<const char*>(bytes), size};
      if (result == SHM_MQ_DETACHED) proc_exit(0);
      worker_.idle(std::chrono::seconds(60));
    }
  }

  void reload() {
    is_loaded_ = false;
    worker_.refresh();
    pg::in_transaction([&] { context_ = apply::ApplyContext(worker_.id()); });
    ignored_ = worker_.parameters().transactions("IGNORE_TRANSACTION");
    admissions_.clear();
    for (const queue::SubscriptionRow& row : queue::load_subscriptions(worker_)) {
      admissions_.try_emplace(row.incarnation, worker_.id(), row).first->second.reload();
    }
    apply::TablePlans::forget();
    is_loaded_ = true;
  }

  void forget_verdicts() {
    for (auto& entry : admissions_) entry.second.forget();
  }

  Stage try_group(Turn& turn) {
    tally_ = {};
    try {
      apply_group(turn);
    } catch (const GivenUp& given_up) {
      return give_up(given_up.reason);
    } catch (const Failure& failure) {
      // The outcome of a commit that failed late is for the next coordinator to find out.
      if (!IsTransactionOrTransactionBlock() && is_committing_) throw;
      return give_up(failure.describe());
    }
    runtime::reach(runtime::FaultPoint::ApplyAfterCommit);
    Board::Group& group = board_.group(assignment_.number);
    group.commit = pg::last_commit();
    group.transactions = tally_.transactions;
    board_.counters().ignored += tally_.ignored;
    counters_.note_commit(assignment_.end_scn, assignment_.commit_time, tally_.messages);
    return Stage::Committed;
  }

  Stage give_up(std::string_view reason) {
    pg::abort_transaction();
    forget_verdicts();
    counters_.rollbacks += tally_.transactions;
    pg::report(DEBUG1, cat("left the transactions up to ", assignment_.end_scn, " to the coordinator: ", reason));
    return Stage::Failed;
  }

  void apply_group(Turn& turn) {
    is_committing_ = false;
    std::optional<apply::BriefLockWaits> brief;
    if (assignment_.is_serialized) brief.emplace();
    pg::call([] { AcceptInvalidationMessages(); });
    if (!is_loaded_ || worker_.is_stale() || decoder_.has_too_many_tables()) {
      reload();
      decoder_.forget_tables();
    }
    if (std::exchange(musters_, board_.musters) != board_.musters) forget_verdicts();
    const auto lane = admissions_.find(assignment_.lane_incarnation);
    if (lane == admissions_.end()) throw GivenUp{"its stream has been removed"};
    decode();

    pg::begin_transaction();
    write(turn, lane->second);
    save_position(lane->second.lane());
    runtime::reach(runtime::FaultPoint::ApplyBeforeCommit);
    brief.reset();
    is_committing_ = true;
    pg::commit_transaction();
  }

  void decode() {
    sections_.clear();
    beats_.clear();
    for (core::Batch& batch : batches_) {
      decoder_.decode(batch);
      const bool is_last_part = !batch.header.is_continued;
      for (const Section& section : batch.sections) {
        if (section.transaction.commit_scn <= assignment_.follows) continue;
        if (ignored_.contains(section.transaction.xid)) {
          tally_.ignored += is_last_part ? 1 : 0;
          continue;
        }
        tally_.add(section, is_last_part);
        (apply::is_beat(section) ? beats_ : sections_).push_back(section);
      }
    }
    counters_.assigned += tally_.transactions;
    if (!std::ranges::all_of(sections_, Survey::has_only_rows)) throw GivenUp{"it changes more than rows"};
  }

  void write(Turn& turn, apply::Admission& admission) {
    if (std::ranges::any_of(sections_, [&](const Section& each) { return admission.may_read_rows(each.changes); })) {
      throw GivenUp{"a rule may read any row"};
    }
    Applier applier(admission, context_, apply::Pace::Fast,
                    apply::lock_share_among(static_cast<std::size_t>(context_.parameters.number("PARALLELISM"))));
    const std::span<const Applier::Step> steps = applier.plan(sections_, false);
    const Survey survey(applier, context_, steps);
    core::Dependencies dependencies = turn.enter(survey.footprint());
    std::vector<bool>& is_late = dependencies.is_late;
    if (applier.keeps_order()) std::fill(std::find(is_late.begin(), is_late.end(), true), is_late.end(), true);
    run_steps(applier, steps, dependencies, false);
    if (dependencies.awaited != 0) {
      board_.counters().late_messages += std::ranges::count(is_late, true);
      if (turn.await_commits(dependencies.awaited, ServerActivity::WaitingForRows)) ++board_.counters().row_waits;
      apply::refresh_snapshot();
      run_steps(applier, steps, dependencies, true);
    }
    // A copy that ends applies the changes held back for it, so none of those may pass another.
    const bool is_in_order = assignment_.is_serialized || survey.has_hidden_ties() || applier.keeps_order() ||
                             !beats_.empty() || admission.is_holding();
    if (is_in_order && turn.await_commits(assignment_.number - 1, ServerActivity::WaitingToCommit)) {
      ++board_.counters().commit_waits;
    }
    // A beat says that everything before it has arrived.
    if (beats_.empty()) return;
    applier.apply(beats_, false);
    applier.finish();
  }

  // Takes the late steps or the others, and ends each source transaction that has one of them.
  static void run_steps(Applier& applier, std::span<const Applier::Step> steps, const core::Dependencies& dependencies,
                        bool are_late) {
    std::size_t claim = 0;
    bool has_written = false;
    for (const Applier::Step& step : steps) {
      if (step.change == nullptr ? !has_written : dependencies.is_late[claim++] != are_late) continue;
      applier.run(step);
      has_written = step.change != nullptr;
    }
    // Buffered rows are written before any wait.
    applier.finish();
  }

  void save_position(queue::SubscriptionRow lane) const {
    if (!assignment_.is_serialized) {
      return apply::EarlyCommits(worker_.id(), lane.lane_id).record(assignment_.follows, assignment_.end_scn);
    }
    lane.scn = assignment_.follows;
    queue::Subscription(worker_, std::move(lane)).save(assignment_.end_scn, assignment_.commit_time);
  }

  runtime::Worker& worker_;
  Board& board_;
  runtime::ServerCounters& counters_;
  shm_mq_handle* queue_;

  bool is_loaded_ = false;
  std::uint64_t musters_ = 0;
  apply::ApplyContext context_;
  std::set<std::uint32_t> ignored_;
  std::map<std::int64_t, apply::Admission> admissions_;
  core::BatchDecoder decoder_;

  Assignment assignment_{};
  std::vector<core::Batch> batches_;
  std::vector<Section> sections_;
  std::vector<Section> beats_;
  apply::Tally tally_;
  bool is_committing_ = false;
};

void server_main(runtime::Worker& worker) {
  const runtime::WorkerArguments arguments = runtime::my_arguments();
  pg::pin_setting("session_replication_role", "replica");
  pg::pin_setting("synchronous_commit", "off");
  const pg::MemoryScope lasting(TopMemoryContext);
  dsm_segment* segment = pg::call([&] { return dsm_attach(arguments.segment); });
  if (segment == nullptr) return;
  Board& board = *static_cast<Board*>(dsm_segment_address(segment));
  shm_mq_handle* queue = pg::call([&] {
    auto* mine = static_cast<shm_mq*>(board.queue_of(arguments.seat));
    shm_mq_set_receiver(mine, MyProc);
    return shm_mq_attach(mine, segment, nullptr);
  });
  worker.name_as(cat(arguments.seat < 9 ? "AS0" : "AS", arguments.seat + 1));
  Server(worker, board, arguments.seat, queue).run();
}

}  // namespace

STREAMS_EXPORT void streams_apply_server_main(Datum /*argument*/) {
  pg::entry([] { runtime::Worker::assist(runtime::ProcessKind::Apply, server_main); });
}

}  // namespace streams::parallel
