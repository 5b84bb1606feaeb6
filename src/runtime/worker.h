// The life cycle of a capture, a propagation, an apply or an instantiation.
//
// A worker can fail at any point, so restarting is the only recovery. One that meets an error records it in its
// process's row and exits. The manager starts another, after a back-off, and that begins from what is durable.
//
// A process has at most one worker, which the registry enforces. A worker caches its configuration, and must call
// is_stale() before each piece of work. A crash restarts the whole server and leaves only a mark: see crash_marks.h.
#pragma once

#include "runtime/parameters.h"
#include "runtime/registry.h"
#include "runtime/role_watch.h"
#include "pg/datum.h"

namespace streams::runtime {

class Worker {
 public:
  // The main function of a background worker. Returns at once if the process already has one.
  static void run(ProcessKind kind, void (*body)(Worker&));

  // The same for a worker that assists the process's own. It is not in the registry, and records no failure.
  static void assist(ProcessKind kind, void (*body)(Worker&));

  // Sets application_name, such as to CP01 and the process's name.
  void name_as(std::string_view code) const;

  // Whether the configuration has changed since refresh().
  bool is_stale() const { return state_.generation != database_.generation || roles_.has_changed(); }

  // Reads the process's row and parameters again. Exits if the process is no longer to run, and throws if its user
  // may not use the queue. A capture waits here while its queue is stopped.
  void refresh();

  // A subscriber of a stopped queue is given no new transaction.
  bool is_queue_started() const { return is_queue_started_; }

  // Clears the failures recorded so far. Call it between transactions.
  void note_success();
  // The same for a worker that has started but not yet done any work. It may still meet what crashed the last one, so a
  // crash stays on record for a while.
  void note_running();

  // Exits because a parameter's limit is reached. The manager starts the process again unless it is to stay down.
  [[noreturn]] void stop_at_limit(std::string_view parameter, bool stays_down) const;

  // Flushes statistics and sleeps. Call it between transactions.
  void idle(pg::Milliseconds timeout, pgsocket socket = PGINVALID_SOCKET, int socket_events = 0) const;

  std::int32_t id() const { return state_.process_id; }
  const std::string& name() const { return name_; }
  Oid user() const { return user_; }
  const Parameters& parameters() const { return parameters_; }
  bool has_failed_before() const { return has_failures_; }
  DatabaseState& database() const { return database_; }
  WorkerState& state() const { return state_; }

 private:
  Worker(DatabaseState& database, WorkerState& state) : database_(database), state_(state) {}

  void read_catalog();
  void record(const Failure& failure) const;

  DatabaseState& database_;
  WorkerState& state_;
  RoleWatch roles_;
  bool is_queue_started_ = true;
  std::string name_;
  std::string queue_identity_;
  Oid user_ = InvalidOid;
  Parameters parameters_;
  bool has_failures_ = false;
  bool has_crashed_ = false;
  pg::Clock::time_point started_ = pg::Clock::now();
  pg::Time status_change_time_{};
};

}  // namespace streams::runtime
