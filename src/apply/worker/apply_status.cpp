// The running applies' counters, for the views.
#include "pg/server.h"

#include "pg/function.h"
#include "pg/lock.h"
#include "runtime/registry.h"

namespace streams::apply {
namespace {

constexpr auto kActivityNames =
    std::to_array<const char*>({"INITIALIZING", "IDLE", "EXECUTE TRANSACTION", "WAIT DEPENDENCY", "WAIT COMMIT"});

// The counters are read with no lock, so a worker that ends meanwhile may show zeros.
std::vector<runtime::WorkerState*> running_applies() {
  std::vector<runtime::WorkerState*> found;
  const pg::LockGuard lock(runtime::registry().lock);
  for (runtime::WorkerState& worker : runtime::registry().workers()) {
    if (worker.database == MyDatabaseId && worker.kind == runtime::ProcessKind::Apply) found.push_back(&worker);
  }
  return found;
}

}  // namespace

STREAMS_FUNCTION(list_apply_counters) {
  pg::ResultSet rows(fcinfo);
  for (const runtime::WorkerState* worker : running_applies()) {
    const runtime::ApplyCounters& counters = worker->apply;
    rows.add({worker->process_id, worker->pid, worker->number, pg::Time{counters.startup_time},
              counters.dequeued_messages.load(), counters.dequeued_bytes.load(), pg::Time{counters.dequeue_time},
              counters.dequeued_scn.load(), pg::Time{counters.dequeued_commit_time}, counters.late_messages.load(),
              counters.received.load(), counters.taken.load(), counters.errors.load(), counters.ignored.load(),
              counters.row_waits.load(), counters.commit_waits.load()});
  }
  return pg::kVoid;
}

STREAMS_FUNCTION(list_apply_servers) {
  pg::ResultSet rows(fcinfo);
  for (const runtime::WorkerState* worker : running_applies()) {
    for (std::int32_t id = 0; id < std::ssize(worker->apply.servers); ++id) {
      const runtime::ServerCounters& server = worker->apply.servers.at(id);
      const pid_t pid = server.pid;
      if (id > 0 && pid == 0 && server.assigned == 0) continue;
      rows.add({worker->process_id, worker->number, id, pid == 0 ? std::nullopt : std::optional(pid),
                kActivityNames.at(static_cast<std::size_t>(server.activity.load())), server.commit_scn.load(),
                server.awaited_scn.load(), server.assigned.load(), server.rollbacks.load(),
                server.applied_messages.load(), pg::Time{server.apply_time}, server.applied_scn.load(),
                pg::Time{server.applied_commit_time}});
    }
  }
  return pg::kVoid;
}

}  // namespace streams::apply
