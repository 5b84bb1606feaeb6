// The launcher keeps a manager running for each database in the registry. A commit that changes a configuration puts
// its database there. At start-up every database is put there in turn, and the managers with nothing to do leave.
#include "pg/server.h"

#include "launcher/launcher.h"

#include "runtime/supervision.h"
#include "pg/lock.h"
#include "pg/query.h"
#include "pg/settings.h"
#include "queue/shared_queues.h"
#include "runtime/background.h"
#include "runtime/registry.h"
#include "failover/standby_watch.h"

namespace streams::launcher {
namespace {

using namespace std::chrono_literals;
using runtime::DatabaseState;
using runtime::registry;

std::set<Oid> connectable_databases() {
  std::set<Oid> ids;
  pg::in_transaction([&] {
    Relation databases = pg::call([] { return table_open(DatabaseRelationId, AccessShareLock); });
    TableScanDesc scan = pg::call([&] { return table_beginscan_catalog(databases, 0, nullptr); });
    while (HeapTuple tuple = pg::call([&] { return heap_getnext(scan, ForwardScanDirection); })) {
      auto* database = reinterpret_cast<Form_pg_database>(GETSTRUCT(tuple));
      // A manager in a template would make CREATE DATABASE fail.
      if (database->datallowconn && !database->datistemplate && !database_is_invalid_form(database)) {
        ids.insert(database->oid);
      }
    }
    pg::call([&] {
      table_endscan(scan);
      table_close(databases, AccessShareLock);
    });
  });
  return ids;
}

class Launcher {
 public:
  // Returns how long to sleep.
  pg::Milliseconds step() {
    std::erase_if(managers_, [](const auto& manager) { return !manager.second.is_alive(); });
    if (!pg::workers_are_enabled()) return 1h;
    visit_next_database();
    const std::vector<runtime::WantedProcess> wanted = databases_without_manager();
    std::set<std::int32_t> starting;
    for (const auto& manager : managers_) starting.insert(manager.first);

    const std::int64_t now_ms = GetCurrentTimestamp() / 1000;
    const runtime::SupervisionOrders orders = supervisor_.decide(wanted, starting, now_ms);
    for (const std::int32_t database : orders.start) {
      if (!start_manager(database)) return 1s;
    }
    return pg::Milliseconds(orders.next_decision_ms ? *orders.next_decision_ms - now_ms : 10'000);
  }

 private:
  // One at a time, so that many databases cannot use up the background workers.
  void visit_next_database() {
    const pg::LockGuard lock(registry().lock);
    const DatabaseState* visited = OidIsValid(visiting_) ? registry().find_database(visiting_) : nullptr;
    const bool is_settled = visited == nullptr || visited->mirrored_generation != 0 || pg::Clock::now() > visit_end_;
    if (unvisited_.empty() || !is_settled || registry().add_database(*unvisited_.begin()) == nullptr) return;
    visiting_ = unvisited_.extract(unvisited_.begin()).value();
    visit_end_ = pg::Clock::now() + 5s;
  }

  static std::vector<runtime::WantedProcess> databases_without_manager() {
    std::vector<Oid> unmanaged;
    {
      const pg::LockGuard lock(registry().lock);
      for (const DatabaseState& database : registry().databases) {
        if (OidIsValid(database.id) && database.manager_pid == 0) unmanaged.push_back(database.id);
      }
    }
    std::vector<runtime::WantedProcess> wanted;
    const std::set<Oid> connectable = unmanaged.empty() ? std::set<Oid>() : connectable_databases();
    for (const Oid id : unmanaged) {
      if (connectable.contains(id)) {
        wanted.push_back({static_cast<std::int32_t>(id), 0});
      } else {
        forget(id);
      }
    }
    return wanted;
  }

  static void forget(Oid id) {
    {
      const pg::LockGuard lock(registry().lock);
      DatabaseState* database = registry().find_database(id);
      if (database == nullptr || database->users > 0 || database->manager_pid != 0) return;
      database->id = InvalidOid;
    }
    const queue::LockedQueues queues;
    queues->mirror(id, {});
    pg::wake(pg::this_process());
  }

  bool start_manager(std::int32_t database) {
    auto manager = runtime::ChildWorker::start("manager", "streams_manager_main", {static_cast<Oid>(database)});
    if (manager) managers_.emplace(database, *manager);
    if (!std::exchange(is_short_of_workers_, !manager) && !manager) {
      const Failure failure = runtime::no_free_worker(cat("the pg_streams manager of database ", Oid(database)));
      pg::report(WARNING, failure.message, failure.hint);
    }
    return manager.has_value();
  }

  std::set<Oid> unvisited_ = connectable_databases();
  Oid visiting_ = InvalidOid;
  pg::Clock::time_point visit_end_;
  std::map<std::int32_t, runtime::ChildWorker> managers_;
  runtime::Supervisor supervisor_;
  bool is_short_of_workers_ = false;
};

}  // namespace

void register_launcher() {
  BackgroundWorker worker = runtime::describe_worker("launcher", "streams_launcher_main");
  worker.bgw_restart_time = 1;
  worker.bgw_start_time = BgWorkerStart_ConsistentState;
  RegisterBackgroundWorker(&worker);
}

STREAMS_EXPORT void streams_launcher_main(Datum /*argument*/) {
  pg::entry([] {
    runtime::connect_worker(InvalidOid);
    failover::watch_while_standby();
    registry().launcher = pg::this_process();
    Launcher launcher;
    for (;;) pg::wait(launcher.step());
  });
}

}  // namespace streams::launcher
