#include "pg/server.h"

#include "runtime/background.h"

#include "pg/memory.h"
#include "pg/query.h"
#include "pg/server_settings.h"
#include "pg/settings.h"

#ifdef __GLIBC__
#include <malloc.h>
#endif

namespace streams::runtime {
namespace {

// A worker frees and allocates megabytes for each group. Handed back each time, every page would have to be faulted in.
void keep_freed_memory() {
#ifdef __GLIBC__
  mallopt(M_TRIM_THRESHOLD, 16 << 20);
  mallopt(M_MMAP_THRESHOLD, 4 << 20);
#endif
}

}  // namespace

BackgroundWorker describe_worker(const char* role, const char* entry, WorkerArguments arguments) {
  BackgroundWorker worker{};
  worker.bgw_flags = BGWORKER_SHMEM_ACCESS | BGWORKER_BACKEND_DATABASE_CONNECTION;
  worker.bgw_start_time = BgWorkerStart_RecoveryFinished;
  worker.bgw_restart_time = BGW_NEVER_RESTART;
  snprintf(worker.bgw_type, sizeof worker.bgw_type, "pg_streams %s", role);
  strlcpy(worker.bgw_name, worker.bgw_type, sizeof worker.bgw_name);
  strlcpy(worker.bgw_library_name, "pg_streams", sizeof worker.bgw_library_name);
  strlcpy(worker.bgw_function_name, entry, sizeof worker.bgw_function_name);
  std::memcpy(worker.bgw_extra, &arguments, sizeof arguments);
  return worker;
}

std::optional<ChildWorker> ChildWorker::start(const char* role, const char* entry, WorkerArguments arguments) {
  BackgroundWorker worker = describe_worker(role, entry, arguments);
  worker.bgw_notify_pid = MyProcPid;
  BackgroundWorkerHandle* handle = nullptr;
  const pg::MemoryScope lasting(TopMemoryContext);
  if (!pg::call([&] { return RegisterDynamicBackgroundWorker(&worker, &handle); })) return std::nullopt;
  return ChildWorker(handle);
}

bool ChildWorker::is_alive() const {
  pid_t pid = 0;
  return GetBackgroundWorkerPid(handle_.get(), &pid) != BGWH_STOPPED;
}

void ChildWorker::terminate() const { TerminateBackgroundWorker(handle_.get()); }

void ChildWorker::end() const {
  terminate();
  HOLD_INTERRUPTS();
  WaitForBackgroundWorkerShutdown(handle_.get());
  RESUME_INTERRUPTS();
}

void ChildWorker::end_with_this_process() const {
  static std::vector<ChildWorker> dependants;
  std::erase_if(dependants, [](const ChildWorker& child) { return !child.is_alive(); });
  dependants.push_back(*this);
  static bool is_hooked = false;
  if (std::exchange(is_hooked, true)) return;
  pg::call([] {
    before_shmem_exit(
        [](int, Datum) {
          for (const ChildWorker& child : dependants) child.terminate();
          for (const ChildWorker& child : dependants) WaitForBackgroundWorkerShutdown(child.handle_.get());
        },
        0);
  });
}

Failure no_free_worker(std::string_view purpose) {
  return {sqlstate::kConfigurationLimit, cat("no background worker is free for ", purpose),
          cat("Raise max_worker_processes (now ", max_worker_processes, ") and restart the server.")};
}

WorkerArguments my_arguments() {
  WorkerArguments arguments;
  std::memcpy(&arguments, MyBgworkerEntry->bgw_extra, sizeof arguments);
  return arguments;
}

void connect_worker(Oid database) {
  keep_freed_memory();
  pg::call([&] {
    pqsignal(SIGHUP, SignalHandlerForConfigReload);
    pqsignal(SIGTERM, die);
    BackgroundWorkerUnblockSignals();
    BackgroundWorkerInitializeConnectionByOid(database, InvalidOid, 0);
  });
  if (!OidIsValid(database)) return pg::call(pg::publish_server_settings);
  // Before the first transaction, which would otherwise take the database's default isolation.
  pg::pin_worker_settings();
  pg::in_transaction([] { pg::pin_setting("client_encoding", GetDatabaseEncodingName()); });
}

}  // namespace streams::runtime
