// Starting background workers, and the first steps inside one.
#pragma once

#include "pg/guard.h"

namespace streams::runtime {

struct WorkerArguments {
  Oid database = InvalidOid;
  std::int32_t process_id = 0;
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

 private:
  explicit ChildWorker(BackgroundWorkerHandle* handle) : handle_(handle, pfree) {}

  std::shared_ptr<BackgroundWorkerHandle> handle_;
};

Failure no_free_worker(std::string_view purpose);

WorkerArguments my_arguments();

// Sets up signals and connects as the bootstrap superuser. InvalidOid reaches only the shared catalogs.
void connect_worker(Oid database);

}  // namespace streams::runtime
