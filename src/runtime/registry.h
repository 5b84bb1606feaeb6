// Who runs where, in shared memory: the launcher, each configured database, and each worker.
//
// A database's `generation` moves after every commit that changes its configuration. Everyone who caches part of the
// catalog compares it before each piece of work, so a change has taken effect by the time its caller hears of it.
// The registry's lock is never held together with the queues'.
#pragma once

#include "pg/wait.h"
#include "runtime/apply_counters.h"
#include "runtime/capture_counters.h"

namespace streams::runtime {

inline constexpr std::size_t kMaxDatabases = 128;

enum class ProcessKind : std::uint8_t { Capture, Propagation, Apply, Instantiation };

inline constexpr std::size_t kMaxStandbys = 16;

// See standbys.h.
struct StandbyList {
  struct Entry {
    NameData slot_name;
    bool is_awaited;
  };
  std::array<Entry, kMaxStandbys> entries{};
  std::size_t count = 0;
};

struct DatabaseState {
  // Whether the queues' subscribers are known to be the catalog's, so that what they all have may go.
  bool queues_may_release() const { return release_suspensions == 0 && mirrored_generation == generation; }

  Oid id = InvalidOid;
  // The workers and transactions that point here. The entry is freed only by its manager or the launcher.
  int users = 0;
  pid_t manager_pid = 0;
  Waiter manager = Waiter::None;
  std::atomic<std::uint64_t> generation = 1;
  std::atomic<std::uint64_t> mirrored_generation = 0;
  // Open transactions that are adding subscribers, during which no lane may free a batch; and those that are changing a
  // capture's rules, during which no capture may read further WAL.
  std::atomic<int> release_suspensions = 0;
  std::atomic<int> capture_suspensions = 0;
  std::atomic<Scn> requested_mark = kNoScn;
  // For downstream captures, whose positions are not this server's.
  std::atomic<std::uint32_t> mark_requests = 0;
  // Somebody waits for the streams, so a propagation that has failed is not to sit out its back-off.
  std::atomic<bool> wants_retry = false;
  // Under the registry's lock.
  StandbyList standbys{};
};

struct alignas(PG_CACHE_LINE_SIZE) WorkerState {
  pid_t pid = 0;
  Oid database = InvalidOid;
  std::int32_t process_id = 0;
  ProcessKind kind = ProcessKind::Capture;
  // The nn of CPnn.
  int number = 0;
  Waiter waiter = Waiter::None;
  // The generation of the configuration that it works by.
  std::atomic<std::uint64_t> generation = 0;
  std::atomic<bool> awaits_commit = false;
  std::atomic<Scn> scanned_scn = kNoScn;
  CaptureCounters capture{};
  ApplyCounters apply{};
};

struct Registry {
  std::span<WorkerState> workers() const { return {worker_slots, static_cast<std::size_t>(max_worker_processes)}; }

  // The lock must be held for these two. `add` gives null if there is no room.
  DatabaseState* find_database(Oid id);
  DatabaseState* add_database(Oid id);

  LWLock* lock = nullptr;
  Waiter launcher = Waiter::None;
  // Spares a server with no failover the lock.
  std::atomic<bool> has_seen_standbys = false;
  // See stamps/clock.h.
  std::atomic<std::int64_t> last_stamp_time = 0;
  std::array<DatabaseState, kMaxDatabases> databases;
  WorkerState* worker_slots = nullptr;
};

void request_registry_memory();
void attach_registry();
Registry& registry();

// Counts this process as a user of its database's entry, which is made if need be.
DatabaseState& pin_database(Oid id = MyDatabaseId);
void unpin_database(DatabaseState& database);

// Wakes the database's manager, or the launcher if it has none.
void wake_manager(const DatabaseState& database);
void wake_workers(Oid database);

// Such as CP01, P001 or AP01.
std::string process_name(const WorkerState& worker);

}  // namespace streams::runtime
