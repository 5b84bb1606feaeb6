// Starting background workers, and the first steps inside one.
#pragma once

#include "pg/guard.h"

namespace streams::runtime {

struct WorkerArguments {
  Oid database = InvalidOid;
  std::int32_t process_id = 0;
  // For a helper: see helper_pool.h.
  dsm_handle segment = 0;
  std::uint32_t helper_number = 0;
  // For a cut-over: see run_cut_over in cut_over.sql.
  bool falls_back = false;
  std::int64_t checked_catalog_version = 0;
};

// `role` follows "pg_streams " in backend_type; `entry` is the exported function to run.
BackgroundWorker describe_worker(const char* role, const char* entry, WorkerArguments arguments = {});

// A worker that this process asked the postmaster for. The postmaster wakes this process when it ends.
class ChildWorker {
 public:
  // Empty if max_worker_processes is used up.
  static std::optional<ChildWorker> start(const char* role, const char* entry, WorkerArguments arguments);

  bool is_alive() const;
  void terminate() const;
  // The same, and waits until it has gone. Nothing interrupts that.
  void end() const;

  // However this process exits, it first ends the child and waits for that.
  void end_with_this_process() const;

 private:
  explicit ChildWorker(BackgroundWorkerHandle* handle) : handle_(handle, pfree) {}

  std::shared_ptr<BackgroundWorkerHandle> handle_;
};

Failure no_free_worker(std::string_view purpose);

WorkerArguments my_arguments();

// Sets up signals and connects as the bootstrap superuser. InvalidOid reaches only the shared catalogs.
void connect_worker(Oid database);

}  // namespace streams::runtime
