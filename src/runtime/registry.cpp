#include "pg/server.h"

#include "runtime/registry.h"

#include "pg/function.h"
#include "pg/lock.h"

namespace streams::runtime {
namespace {

constexpr const char* kName = "pg_streams registry";
Registry* shared_registry = nullptr;

std::size_t worker_bytes() { return max_worker_processes * sizeof(WorkerState); }

}  // namespace

void request_registry_memory() {
  RequestAddinShmemSpace(sizeof(Registry) + worker_bytes() + 2 * std::size_t{PG_CACHE_LINE_SIZE});
  RequestNamedLWLockTranche(kName, 1);
}

void attach_registry() {
  bool exists = false;
  shared_registry = static_cast<Registry*>(ShmemInitStruct(kName, sizeof(Registry), &exists));
  if (exists) return;
  new (shared_registry) Registry;
  shared_registry->lock = &GetNamedLWLockTranche(kName)->lock;
  shared_registry->worker_slots =
      static_cast<WorkerState*>(ShmemInitStruct("pg_streams workers", worker_bytes(), &exists));
  std::uninitialized_default_construct_n(shared_registry->worker_slots, max_worker_processes);
}

Registry& registry() { return *shared_registry; }

DatabaseState* Registry::find_database(Oid id) {
  auto* const found = std::ranges::find(databases, id, &DatabaseState::id);
  return found == databases.end() ? nullptr : found;
}

DatabaseState* Registry::add_database(Oid id) {
  if (DatabaseState* known = find_database(id)) return known;
  DatabaseState* free = find_database(InvalidOid);
  if (free != nullptr) new (free) DatabaseState{.id = id};
  return free;
}

DatabaseState& pin_database(Oid id) {
  const pg::LockGuard lock(registry().lock);
  DatabaseState* database = registry().add_database(id);
  if (database == nullptr) {
    throw Failure(sqlstate::kConfigurationLimit, cat("pg_streams can run in at most ", kMaxDatabases, " databases"));
  }
  ++database->users;
  return *database;
}

void unpin_database(DatabaseState& database) {
  const pg::LockGuard lock(registry().lock);
  --database.users;
  wake_manager(database);
}

void wake_manager(const DatabaseState& database) {
  pg::wake(database.manager_pid != 0 ? database.manager : registry().launcher);
}

void wake_workers(Oid database) {
  for (const WorkerState& worker : registry().workers()) {
    if (worker.database == database) pg::wake(worker.waiter);
  }
}

std::string process_name(const WorkerState& worker) {
  const std::string number = std::to_string(worker.number);
  const auto padded = [&](std::size_t width) {
    return std::string(width - std::min(width, number.size()), '0') + number;
  };
  if (worker.kind == ProcessKind::Propagation) return "P" + padded(3);
  if (worker.kind == ProcessKind::Instantiation) return "IN" + padded(2);
  return (worker.kind == ProcessKind::Capture ? "CP" : "AP") + padded(2);
}

STREAMS_FUNCTION(is_worker_behind) {
  const pg::LockGuard lock(registry().lock);
  const DatabaseState* database = registry().find_database(MyDatabaseId);
  return BoolGetDatum(database != nullptr && std::ranges::any_of(registry().workers(), [&](const WorkerState& worker) {
                        return worker.database == MyDatabaseId && worker.process_id == PG_GETARG_INT32(0) &&
                               worker.generation != database->generation;
                      }));
}

STREAMS_FUNCTION(list_workers) {
  std::vector<std::tuple<std::int32_t, pid_t, std::string, Scn>> found;
  {
    const pg::LockGuard lock(registry().lock);
    for (const WorkerState& worker : registry().workers()) {
      if (worker.database != MyDatabaseId) continue;
      found.emplace_back(worker.process_id, worker.pid, process_name(worker), worker.scanned_scn.load());
    }
  }
  pg::ResultSet rows(fcinfo);
  for (const auto& [process_id, pid, name, scanned_scn] : found) rows.add({process_id, pid, name, scanned_scn});
  return pg::kVoid;
}

}  // namespace streams::runtime
