// A database's manager makes what runs agree with the catalog: workers, lanes and slots. It holds nothing that its
// successor cannot find again, and its workers outlive it. It leaves when the database has nothing to run.
#include "pg/server.h"

#include <csignal>

#include "runtime/version.h"
#include "runtime/supervision.h"
#include "pg/lock.h"
#include "pg/query.h"
#include "pg/settings.h"
#include "pg/wal.h"
#include "queue/monitor.h"
#include "runtime/background.h"
#include "runtime/crash_marks.h"
#include "runtime/fault_point.h"
#include "runtime/worker.h"
#include "split/splitter.h"
#include "launcher/queries.h"
#include "runtime/queries.h"
#include "cut_over/cut_over_worker.h"
#include "failover/queries.h"

namespace streams::launcher {
namespace {

using namespace std::chrono_literals;
using runtime::DatabaseState;
using runtime::registry;

// For changes that announce nothing, such as a slot left by a worker that died.
constexpr auto kReloadInterval = 10s;
// While an ended lane waits for its subscribers, or a promoted standby for its slots.
constexpr auto kPollingInterval = 1s;
constexpr auto kCutOverInterval = 250ms;
constexpr int kReloadsInBurst = 15;

class Manager {
 public:
  explicit Manager(DatabaseState& database) : database_(database), monitor_(database) {}

  void run() {
    while (true) {
      const std::set<std::int32_t> running = running_processes();
      // A worker that ended may have recorded when to try again.
      const bool has_one_ended = !std::ranges::includes(running, was_running_);
      was_running_ = running;
      if (has_one_ended || generation_ != database_.generation || pg::Clock::now() >= next_reload_) reload();
      if (!pg::workers_are_enabled()) processes_.clear();

      pg::Milliseconds sleep = std::min(supervise(running), pg::until(next_reload_));
      if (running.empty() && (!pg::workers_are_enabled() || (!has_work_ && try_to_leave()))) return;
      sleep = std::min(sleep, monitor_.run_due_work());
      if (has_work_) sleep = std::min(sleep, run_capture_jobs());
      if (has_work_ && pg::workers_are_enabled()) sleep = std::min(sleep, splitter_.run_due_work());
      pg::call([] { pgstat_report_stat(false); });
      pg::wait(sleep);
    }
  }

 private:
  using Process = queries::WantedProcess;

  // A copy of thousands of tables changes the catalog with each, and reloading as often would take a core from it.
  void pace_reloads() {
    if (pg::Clock::now() > burst_began_ + 1s) {
      burst_began_ = pg::Clock::now();
      reloads_in_burst_ = 0;
    }
    if (++reloads_in_burst_ <= kReloadsInBurst) return;
    for (const auto end = pg::Clock::now() + 100ms; pg::Clock::now() < end;) pg::wait(pg::until(end));
  }

  void reload() {
    pace_reloads();
    generation_ = database_.generation;
    next_reload_ = pg::Clock::now() + kReloadInterval;
    processes_.clear();
    has_work_ = false;
    next_capture_jobs_ = pg::Clock::now();
    // Listed before their owners, so that one made meanwhile is not taken for an orphan.
    // A slot that is still active belongs to a worker that is about to stop, and its exit causes another reload.
    std::vector<std::string> orphans = queries::idle_slots();
    pg::in_transaction([&] {
      if (!lock_extension()) return;
      failover::take_over();
      queries::disable_copies();
      if (failover::follow_standbys(database_)) next_reload_ = pg::Clock::now() + kPollingInterval;
      if (queries::close_ended_lanes()) next_reload_ = pg::Clock::now() + kPollingInterval;
      record_crashes();
      monitor_.load();
      splitter_.load();
      for (const Process& process : queries::wanted_processes()) processes_.emplace(process.id, process);
      for (const std::string& slot : queries::owned_slots()) std::erase(orphans, slot);
      const bool is_cutting_over = cut_over::watch_unsettled();
      if (is_cutting_over) next_reload_ = pg::Clock::now() + kCutOverInterval;
      has_work_ = is_cutting_over || queries::has_configuration();
    });
    // After the processes are read, so that no capture's worker starts before this is done.
    pg::in_transaction([&] {
      if (has_work_ && lock_extension()) queries::note_server_start();
    });
    monitor_.mirror(generation_);
    drop_slots(orphans);
    // It may be waiting for this database to settle before it visits the next.
    pg::wake(registry().launcher);
  }

  static void record_crashes() {
    for (const std::int32_t id : runtime::take_crashed_processes()) {
      runtime::queries::record_failure(id, queries::status_change_time(id), runtime::worker_crash());
      // The count must outlive the next crash.
      pg::call([] { ForceSyncCommit(); });
    }
  }

  // Holding the extension first keeps DROP EXTENSION from deadlocking with our reads of its tables.
  static bool lock_extension() {
    const bool exists = pg::call([] {
      const Oid extension = get_extension_oid("pg_streams", true);
      if (OidIsValid(extension)) LockDatabaseObject(ExtensionRelationId, extension, 0, AccessShareLock);
      return OidIsValid(extension) && extension == get_extension_oid("pg_streams", true);
    });
    runtime::check_version();
    return exists;
  }

  static void drop_slots(const std::vector<std::string>& slots) {
    for (const std::string& slot : slots) {
      // The capture must not come back after a crash to find its slot gone.
      pg::flush_wal();
      pg::call([name = slot.c_str()] { ReplicationSlotDrop(name, false); });
    }
  }

  // Heartbeats, checkpoints and the expiry of builds. Returns how long they can wait.
  pg::Milliseconds run_capture_jobs() {
    if (pg::Clock::now() < next_capture_jobs_) return pg::until(next_capture_jobs_);
    std::optional<std::int64_t> due_ms;
    pg::in_transaction([&] {
      if (lock_extension()) due_ms = queries::run_capture_jobs();
    });
    next_capture_jobs_ = due_ms ? pg::Clock::now() + pg::Milliseconds(*due_ms) : next_reload_;
    return pg::until(next_capture_jobs_);
  }

  std::set<std::int32_t> running_processes() {
    std::erase_if(children_, [](const auto& child) { return !child.second.is_alive(); });
    std::set<std::int32_t> running;
    for (const auto& child : children_) running.insert(child.first);
    const pg::LockGuard lock(registry().lock);
    for (const runtime::WorkerState& worker : registry().workers()) {
      if (worker.database == MyDatabaseId) running.insert(worker.process_id);
    }
    return running;
  }

  pg::Milliseconds supervise(const std::set<std::int32_t>& running) {
    std::vector<runtime::WantedProcess> wanted;
    wanted.reserve(processes_.size());
    const bool is_urged = database_.wants_retry.exchange(false);
    for (const auto& [id, process] : processes_) {
      wanted.push_back({id, is_urged && process.may_be_urged ? 0 : process.retry_time.microseconds / 1000});
    }
    const std::int64_t now_ms = GetCurrentTimestamp() / 1000;
    const runtime::SupervisionOrders orders = supervisor_.decide(wanted, running, now_ms);
    for (const std::int32_t id : orders.stop) stop(id);
    for (const std::int32_t id : orders.start) start(id, processes_.at(id));
    return orders.next_decision_ms ? pg::Milliseconds(*orders.next_decision_ms - now_ms) : kReloadInterval;
  }

  void start(std::int32_t id, const Process& process) {
    const std::string entry = cat("streams_", process.role, "_main");
    if (auto child = runtime::ChildWorker::start(process.role.c_str(), entry.c_str(), {MyDatabaseId, id})) {
      children_.emplace(id, *child);
      was_running_.insert(id);
    } else {
      runtime::queries::record_failure(id, process.status_change_time,
                                       runtime::no_free_worker(cat("this ", process.role)));
      next_reload_ = pg::Clock::now();
      pg::wake(pg::this_process());
    }
  }

  void stop(std::int32_t id) const {
    if (const auto child = children_.find(id); child != children_.end()) return child->second.terminate();
    const pg::LockGuard lock(registry().lock);
    for (const runtime::WorkerState& worker : registry().workers()) {
      if (worker.database == MyDatabaseId && worker.process_id == id) kill(worker.pid, SIGTERM);
    }
  }

  bool try_to_leave() {
    const pg::LockGuard lock(registry().lock);
    if (database_.users > 0 || database_.generation != generation_) return false;
    database_.id = InvalidOid;
    return true;
  }

  DatabaseState& database_;
  queue::Monitor monitor_;
  runtime::Supervisor supervisor_;
  split::Splitter splitter_{lock_extension};
  std::uint64_t generation_ = 0;
  pg::Clock::time_point next_reload_;
  pg::Clock::time_point next_capture_jobs_;
  pg::Clock::time_point burst_began_;
  int reloads_in_burst_ = 0;
  bool has_work_ = false;
  std::map<std::int32_t, Process> processes_;
  std::map<std::int32_t, runtime::ChildWorker> children_;
  std::set<std::int32_t> was_running_;
};

void await_matching_version() {
  for (bool has_warned = false;; has_warned = true) {
    std::optional<Failure> mismatch;
    pg::in_transaction([&] { mismatch = runtime::version_mismatch(); });
    if (!mismatch) return;
    if (!has_warned) pg::report(WARNING, mismatch->message, mismatch->hint);
    pg::wait(kReloadInterval);
  }
}

DatabaseState* register_manager() {
  const pg::LockGuard lock(registry().lock);
  DatabaseState* database = registry().find_database(MyDatabaseId);
  if (database == nullptr || database->manager_pid != 0) return nullptr;
  database->manager_pid = MyProcPid;
  database->manager = pg::this_process();
  return database;
}

void unregister_manager(int /*code*/, Datum /*argument*/) {
  AbortOutOfAnyTransaction();
  const pg::LockGuard lock(registry().lock);
  for (DatabaseState& database : registry().databases) {
    if (database.manager_pid == MyProcPid) database.manager_pid = 0;
  }
  pg::wake(registry().launcher);
}

}  // namespace

STREAMS_EXPORT void streams_manager_main(Datum /*argument*/) {
  pg::entry([] {
    runtime::connect_worker(runtime::my_arguments().database);
    runtime::reach(runtime::FaultPoint::ManagerAfterConnect);
    pg::call([] { before_shmem_exit(unregister_manager, 0); });
    DatabaseState* database = register_manager();
    if (database == nullptr) return;
    await_matching_version();
    Manager(*database).run();
  });
}

}  // namespace streams::launcher
