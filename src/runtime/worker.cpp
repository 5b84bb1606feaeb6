#include "pg/server.h"

#include "runtime/worker.h"

#include "runtime/version.h"
#include "pg/lock.h"
#include "pg/query.h"
#include "pg/settings.h"
#include "runtime/background.h"
#include "runtime/crash_marks.h"
#include "runtime/queries.h"

namespace streams::runtime {
namespace {

constexpr std::chrono::seconds kProbationAfterCrash{30};

WorkerState* claim_slot(ProcessKind kind, std::int32_t process_id) {
  const pg::LockGuard lock(registry().lock);
  const auto workers = registry().workers();
  std::set<int> numbers;
  for (const WorkerState& other : workers) {
    if (other.database == MyDatabaseId && other.process_id == process_id) return nullptr;
    if (other.pid != 0 && other.kind == kind) numbers.insert(other.number);
  }
  int number = 1;
  while (numbers.contains(number)) ++number;
  // There is a slot for each background worker that the server can have.
  return new (&*std::ranges::find(workers, 0, &WorkerState::pid)) WorkerState{.pid = MyProcPid,
                                                                              .database = MyDatabaseId,
                                                                              .process_id = process_id,
                                                                              .kind = kind,
                                                                              .number = number,
                                                                              .waiter = pg::this_process()};
}

void release_slot(int /*code*/, Datum slot) {
  // The next worker must not start while this one's transaction or replication slot is still in its way.
  AbortOutOfAnyTransaction();
  if (MyReplicationSlot != nullptr) ReplicationSlotRelease();
  const pg::LockGuard lock(registry().lock);
  new (DatumGetPointer(slot)) WorkerState;
}

void unpin(int /*code*/, Datum database) {
  unpin_database(*reinterpret_cast<DatabaseState*>(DatumGetPointer(database)));
}

DatabaseState& enter_database(ProcessKind kind, const WorkerArguments& arguments) {
  connect_worker(arguments.database);
  // The limit bounds the files of a capture's open transactions. An apply must do whatever its source has done.
  if (kind != ProcessKind::Capture) pg::pin_setting("temp_file_limit", "-1");
  set_crash_mark(arguments.process_id);
  DatabaseState& database = pin_database();
  pg::call([&] { before_shmem_exit(unpin, PointerGetDatum(&database)); });
  return database;
}

void leave_work() {
  pg::abort_transaction();
  pg::call([] {
    if (MyReplicationSlot != nullptr) ReplicationSlotRelease();
    // Decoding may have left entries of its historic snapshot in the caches.
    InvalidateSystemCaches();
  });
}

}  // namespace

void Worker::run(ProcessKind kind, void (*body)(Worker&)) {
  const WorkerArguments arguments = my_arguments();
  DatabaseState& database = enter_database(kind, arguments);
  WorkerState* state = claim_slot(kind, arguments.process_id);
  if (state == nullptr) return;
  pg::call([&] { before_shmem_exit(release_slot, PointerGetDatum(state)); });

  Worker worker(database, *state);
  try {
    worker.refresh();
    worker.name_as(process_name(*state));
    body(worker);
  } catch (const Failure& failure) {
    worker.record(failure);
    throw;
  } catch (const std::bad_alloc&) {
    worker.record({sqlstate::kOutOfMemory, "out of memory"});
    throw;
  }
}

void Worker::assist(ProcessKind kind, void (*body)(Worker&)) {
  const WorkerArguments arguments = my_arguments();
  WorkerState state{.pid = MyProcPid, .database = arguments.database, .process_id = arguments.process_id, .kind = kind};
  Worker worker(enter_database(kind, arguments), state);
  worker.refresh();
  body(worker);
}

void Worker::name_as(std::string_view code) const {
  pg::pin_setting("application_name", cat(code, " ", name_).c_str());
}

void Worker::refresh() {
  for (read_catalog(); state_.kind == ProcessKind::Capture && !is_queue_started_; read_catalog()) {
    while (!is_stale()) idle(std::chrono::seconds(1));
  }
}

void Worker::read_catalog() {
  state_.generation = database_.generation.load();
  bool is_wanted = false;
  pg::in_transaction([&] {
    roles_ = {};
    if (!OidIsValid(pg::call([] { return get_extension_oid("pg_streams", true); }))) return;
    if (version_mismatch()) return;
    const std::optional<queries::Process> process = queries::wanted_process(id());
    // The same id in another queue is a process of a new installation.
    is_wanted = process && (queue_identity_.empty() || queue_identity_ == process->queue_identity);
    if (!is_wanted) return;
    name_ = process->name;
    queue_identity_ = process->queue_identity;
    user_ = process->user;
    parameters_ = Parameters(id());
    has_failures_ = process->failures > 0;
    has_crashed_ = process->sqlstate == sqlstate::kCrash;
    status_change_time_ = process->status_change_time;
    is_queue_started_ = queries::check_queue_use(id());
  });
  if (!is_wanted) proc_exit(0);
}

void Worker::note_success() {
  if (std::exchange(has_failures_, false)) queries::clear_failures(id());
}

void Worker::note_running() {
  if (!has_crashed_ || pg::Clock::now() >= started_ + kProbationAfterCrash) note_success();
}

void Worker::stop_at_limit(std::string_view parameter, bool stays_down) const {
  const std::string cause = cat("stopped because its parameter ", parameter, " was reached");
  pg::report(LOG, cat(name_, " ", cause));
  if (stays_down) {
    leave_work();
    queries::disable(id(), status_change_time_, cause);
  }
  proc_exit(0);
}

void Worker::idle(pg::Milliseconds timeout, pgsocket socket, int socket_events) const {
  const long flush_due_ms = pg::call([] { return pgstat_report_stat(false); });
  pg::wait(flush_due_ms > 0 ? std::min(timeout, pg::Milliseconds(flush_due_ms)) : timeout, socket, socket_events);
  pg::call([] { AcceptInvalidationMessages(); });
}

void Worker::record(const Failure& failure) const {
  leave_work();
  queries::record_failure(id(), status_change_time_, failure);
}

}  // namespace streams::runtime
