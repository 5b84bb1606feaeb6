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
#include "runtime/fault_point.h"

namespace streams::apply {
namespace {

using runtime::ServerActivity;

class Server {
 public:
  Server(runtime::Worker& worker, const runtime::HelperAttachment& pool)
      : worker_(worker),
        shared_(*static_cast<SharedState*>(pool.state)),
        counters_(shared_.counters_of(pool.number)),
        queue_(pool.queue) {}

  [[noreturn]] void run() {
    counters_.pid = MyProcPid;
    counters_.activity = ServerActivity::Idle;
    pg::wake(shared_.coordinator->waiter);
    while (true) {
      std::memcpy(&assignment_, receive().data(), sizeof assignment_);
      counters_.commit_scn = assignment_.end_scn;
      counters_.activity = ServerActivity::Executing;
      GroupOrder order(shared_, assignment_.number, counters_);
      batches_.resize(assignment_.batch_count);
      for (format::Batch& batch : batches_) batch.bytes = receive();
      order.end(try_group(order));
      // Only the first few keep their memory, or each would in time hold on to a full batch's.
      batches_.resize(std::min(batches_.size(), kKeptBatches));
    }
  }

 private:
  static constexpr std::size_t kKeptBatches = 8;

  // Exits once the coordinator has let this server go.
  std::string_view receive() {
    const auto message = queue_.receive([&] { worker_.idle(std::chrono::seconds(60)); });
    if (!message) proc_exit(0);
    return *message;
  }

  void reload() {
    is_loaded_ = false;
    worker_.refresh();
    pg::in_transaction([&] { context_ = ApplyContext(worker_.id()); });
    ignored_ = worker_.parameters().transactions("IGNORE_TRANSACTION");
    admissions_.clear();
    for (const queue::SubscriptionRow& row : queue::queries::subscriptions(worker_.id())) {
      Admission& admission = admissions_.try_emplace(row.incarnation, worker_.id(), row).first->second;
      admission.postpone_route_claims();
      admission.reload();
    }
    TablePlans::forget();
    is_loaded_ = true;
  }

  void forget_verdicts() {
    for (auto& entry : admissions_) entry.second.forget();
  }

  Stage try_group(GroupOrder& order) {
    counts_ = {};
    try {
      apply_group(order);
    } catch (const GivenUp& given_up) {
      return give_up(given_up.reason);
    } catch (const Failure& failure) {
      // The commit may have happened. The next coordinator finds out from the saved position.
      if (!IsTransactionOrTransactionBlock() && is_committing_) throw;
      return give_up(failure.describe());
    }
    runtime::reach(runtime::FaultPoint::ApplyAfterCommit);
    SharedState::Group& group = shared_.group(assignment_.number);
    group.commit = pg::last_commit();
    group.transactions = counts_.transactions;
    shared_.counters().ignored += counts_.ignored;
    counters_.note_commit(assignment_.end_scn, assignment_.commit_time, counts_.messages);
    return Stage::Committed;
  }

  Stage give_up(std::string_view reason) {
    pg::abort_transaction();
    forget_verdicts();
    counters_.rollbacks += counts_.transactions;
    pg::report(DEBUG1, cat("left the transactions up to ", assignment_.end_scn, " to the coordinator: ", reason));
    return Stage::Failed;
  }

  void apply_group(GroupOrder& order) {
    is_committing_ = false;
    std::optional<BriefLockWaits> brief;
    if (assignment_.is_serialized) brief.emplace();
    pg::call([] { AcceptInvalidationMessages(); });
    if (!is_loaded_ || worker_.is_stale() || decoder_.has_too_many_tables()) {
      reload();
      decoder_.forget_tables();
    }
    if (std::exchange(dispatch_rounds_, shared_.dispatch_rounds) != shared_.dispatch_rounds) forget_verdicts();
    const auto lane = admissions_.find(assignment_.lane_incarnation);
    if (lane == admissions_.end()) throw GivenUp{"its stream has been removed"};
    decode();

    pg::begin_transaction();
    write(order, lane->second);
    save_position(lane->second.lane());
    runtime::reach(runtime::FaultPoint::ApplyBeforeCommit);
    brief.reset();
    is_committing_ = true;
    pg::commit_transaction();
  }

  void decode() {
    sections_.clear();

    for (format::Batch& batch : batches_) {
      decoder_.decode(batch);
      const bool is_last_part = !batch.header.is_continued;
      for (const Section& section : batch.sections) {
        if (section.transaction.commit_scn <= assignment_.follows) continue;
        if (ignored_.contains(section.transaction.xid)) {
          counts_.ignored += is_last_part ? 1 : 0;
          continue;
        }
        counts_.add(section, is_last_part);
        sections_.push_back(section);
      }
    }
    counters_.assigned += counts_.transactions;
    if (!std::ranges::all_of(sections_, RowClaims::has_only_rows)) throw GivenUp{"it changes more than rows"};
  }

  std::size_t count_tables() const {
    std::unordered_set<const format::Table*> tables;
    for (const Section& section : sections_) {
      for (const format::Change& change : section.changes) tables.insert(change.table);
    }
    return tables.size();
  }

  void write(GroupOrder& order, Admission& admission) {
    if (std::ranges::any_of(sections_, [&](const Section& each) { return admission.may_read_rows(each.changes); })) {
      throw GivenUp{"a rule may read any row"};
    }
    const std::size_t lock_share =
        lock_share_among(static_cast<std::size_t>(context_.parameters.number("PARALLELISM")));
    // The applier would find that out too, but only once it had planned most of them.
    if (count_tables() > lock_share) throw GroupTooLarge("locks too many tables");
    Applier applier(admission, context_, Pace::Fast, lock_share);
    const std::span<const Applier::Step> steps = applier.plan(sections_, false);
    const RowClaims claims(applier, context_, steps);
    Dependencies dependencies = order.enter(claims.footprint());
    std::vector<bool>& is_late = dependencies.is_late;
    if (applier.keeps_order()) std::fill(std::find(is_late.begin(), is_late.end(), true), is_late.end(), true);
    run_steps(applier, steps, dependencies, false);
    if (dependencies.awaited != 0) {
      shared_.counters().late_messages += std::ranges::count(is_late, true);
      if (order.await_commits(dependencies.awaited, ServerActivity::WaitingForRows)) ++shared_.counters().row_waits;
      refresh_snapshot();
      run_steps(applier, steps, dependencies, true);
    }
    const bool has_messages =
        std::ranges::any_of(sections_, [](const Section& each) { return !each.messages.empty(); });
    // A copy that ends applies the changes held back for it, so none of those may pass another.
    const bool is_in_order = assignment_.is_serialized || claims.has_unkeyed_dependencies() || applier.keeps_order() ||
                             has_messages || admission.is_holding() || admission.has_postponed_claims();
    if (is_in_order && order.await_commits(assignment_.number - 1, ServerActivity::WaitingToCommit)) {
      ++shared_.counters().commit_waits;
    }
    admission.make_postponed_claims();
    applier.finish();
    // A heartbeat says that everything before it has arrived, so it comes last.
    for (const Section& section : sections_) admission.deliver_messages(section);
  }

  // Takes the late steps or the others, and ends each source transaction that has one of them.
  static void run_steps(Applier& applier, std::span<const Applier::Step> steps, const Dependencies& dependencies,
                        bool are_late) {
    std::size_t claim = 0;
    bool has_written = false;
    std::vector<Applier::Step> chosen;
    for (const Applier::Step& step : steps) {
      if (step.change == nullptr ? !has_written : dependencies.is_late[claim++] != are_late) continue;
      chosen.push_back(step);
      has_written = step.change != nullptr;
    }
    applier.run(chosen);
    applier.pause();
  }

  void save_position(queue::SubscriptionRow lane) const {
    if (!assignment_.is_serialized) {
      return EarlyCommits(worker_.id(), lane.lane_id).record(assignment_.follows, assignment_.end_scn);
    }
    lane.scn = assignment_.follows;
    queue::Subscription(worker_, std::move(lane)).save(assignment_.end_scn, assignment_.commit_time);
  }

  runtime::Worker& worker_;
  SharedState& shared_;
  runtime::ServerCounters& counters_;
  runtime::HelperQueue queue_;

  bool is_loaded_ = false;
  std::uint64_t dispatch_rounds_ = 0;
  ApplyContext context_;
  std::set<std::uint32_t> ignored_;
  std::map<std::int64_t, Admission> admissions_;
  format::BatchDecoder decoder_;

  Assignment assignment_{};
  std::vector<format::Batch> batches_;
  std::vector<Section> sections_;

  WorkCounts counts_;
  bool is_committing_ = false;
};

void server_main(runtime::Worker& worker) {
  pg::pin_setting("session_replication_role", "replica");
  pg::pin_setting("synchronous_commit", "off");
  const pg::MemoryScope lasting(TopMemoryContext);
  const auto pool = runtime::HelperAttachment::attach(kServerKind);
  if (!pool) return;
  worker.name_as(cat(pool->number < 9 ? "AS0" : "AS", pool->number + 1));
  Server(worker, *pool).run();
}

}  // namespace

STREAMS_EXPORT void streams_apply_server_main(Datum /*argument*/) {
  pg::entry([] { runtime::Worker::assist(runtime::ProcessKind::Apply, server_main); });
}

}  // namespace streams::apply
