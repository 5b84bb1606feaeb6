#include "pg/server.h"

#include "runtime/standbys.h"

#include "pg/lock.h"
#include "pg/wait.h"
#include "pg/wal.h"
#include "runtime/registry.h"
#include "pg/function.h"

namespace streams::runtime {
namespace {

using namespace std::chrono_literals;

StandbyList listed_standbys() {
  if (!registry().has_seen_standbys) return {};
  const pg::LockGuard lock(registry().lock);
  const DatabaseState* database = registry().find_database(MyDatabaseId);
  return database != nullptr ? database->standbys : StandbyList{};
}

// The slot's own position would not do: a slot that is made anew starts wherever the last checkpoint did.
std::optional<LocalLsn> flushed_by(const StandbyList::Entry& standby) {
  const ReplicationSlot* slot = SearchNamedReplicationSlot(NameStr(standby.slot_name), false);
  const pid_t sender = slot != nullptr ? slot->active_pid : 0;
  if (sender != 0) return pg::flushed_through(sender);
  return standby.is_awaited ? std::optional(LocalLsn{}) : std::nullopt;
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

STREAMS_FUNCTION(receiver_await_standbys) {
  await_standbys();
  return BoolGetDatum(has_standbys());
}

}  // namespace streams::runtime
