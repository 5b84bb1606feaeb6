#include "pg/server.h"

#include "runtime/standbys.h"

#include "pg/lock.h"
#include "pg/wait.h"
#include "pg/wal.h"
#include "runtime/registry.h"

namespace streams::runtime {
namespace {

using namespace std::chrono_literals;

StandbyList listed_standbys() {
  if (!registry().has_seen_standbys) return {};
  const pg::LockGuard lock(registry().lock);
  const DatabaseState* database = registry().find_database(MyDatabaseId);
  return database != nullptr ? database->standbys : StandbyList{};
}

// A physical slot's restart_lsn is what its standby has reported as flushed.
std::optional<LocalLsn> flushed_by(const StandbyList::Entry& standby) {
  ReplicationSlot* slot = SearchNamedReplicationSlot(NameStr(standby.slot_name), false);
  LocalLsn flushed{};
  bool is_connected = false;
  if (slot != nullptr) {
    SpinLockAcquire(&slot->mutex);
    flushed = LocalLsn{slot->data.restart_lsn};
    is_connected = slot->active_pid != 0;
    SpinLockRelease(&slot->mutex);
  }
  return standby.is_awaited || is_connected ? std::optional(flushed) : std::nullopt;
}

}  // namespace

void publish_standbys(DatabaseState& database, std::span<const Standby> standbys) {
  StandbyList list;
  for (const Standby& standby : standbys) {
    StandbyList::Entry& entry = list.entries.at(list.count++);
    namestrcpy(&entry.slot_name, standby.slot_name.c_str());
    entry.is_awaited = standby.is_awaited;
  }
  const pg::LockGuard lock(registry().lock);
  database.standbys = list;
  if (!standbys.empty()) registry().has_seen_standbys = true;
}

bool has_standbys() { return registry().has_seen_standbys && listed_standbys().count > 0; }

LocalLsn within_standbys(LocalLsn position) {
  if (!registry().has_seen_standbys) return position;
  const StandbyList list = listed_standbys();
  LWLockAcquire(ReplicationSlotControlLock, LW_SHARED);
  for (const StandbyList::Entry& standby : std::span(list.entries).first(list.count))
    position = std::min(position, flushed_by(standby).value_or(position));
  LWLockRelease(ReplicationSlotControlLock);
  return position;
}

void await_standbys(const std::function<void()>& meanwhile) {
  if (!has_standbys()) return;
  const LocalLsn end = pg::flush_wal();
  auto next_call = pg::Clock::now() + 1s;
  for (pg::Milliseconds pause = 1ms; within_standbys(end) < end; pause = std::min<pg::Milliseconds>(2 * pause, 100ms)) {
    pg::wait(pause);
    if (pg::Clock::now() < next_call) continue;
    meanwhile();
    next_call = pg::Clock::now() + 1s;
  }
}

}  // namespace streams::runtime
