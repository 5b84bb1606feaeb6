#include "pg/server.h"

#include "failover/standby_watch.h"

#include <fstream>

extern "C" {
#include "access/xlogrecovery.h"
#include "replication/walreceiver.h"
}

#include "capture/slot.h"
#include "failover/slot_reports.h"
#include "pg/compat.h"
#include "pg/settings.h"
#include "pg/wait.h"

namespace streams::failover {
namespace {

using namespace std::chrono_literals;

// In the data directory, while the slots there are a primary's own: its timeline, and what it was called as a standby.
constexpr const char* kTimelineFile = "pg_streams.timeline";

std::vector<ReplicationSlotPersistentData> our_slots() {
  std::vector<ReplicationSlotPersistentData> found;
  found.reserve(max_replication_slots);
  LWLockAcquire(ReplicationSlotControlLock, LW_SHARED);
  for (int i = 0; i < max_replication_slots; ++i) {
    ReplicationSlot& slot = ReplicationSlotCtl->replication_slots[i];
    if (!slot.in_use) continue;
    SpinLockAcquire(&slot.mutex);
    const ReplicationSlotPersistentData data = slot.data;
    SpinLockRelease(&slot.mutex);
    if (data.persistency == RS_PERSISTENT && std::string_view(NameStr(data.plugin)) == "pg_streams")
      found.push_back(data);
  }
  LWLockRelease(ReplicationSlotControlLock);
  return found;
}

// They would hold WAL for ever, and stand in the way of copies of the new primary's. A primary that is only restarted
// as a standby may be promoted again, so they go only once this server follows a later timeline.
void drop_former_slots() {
  TimeLineID own = 0;
  if (!(std::ifstream(kTimelineFile) >> own)) return;
  auto slots = our_slots();
  std::erase_if(slots, pg::is_synchronized_copy);
  TimeLineID followed = 0;
  GetXLogReplayRecPtr(&followed);
  if (!slots.empty() && !(followed > own && WalRcvStreaming() && RecoveryInProgress())) return;
  for (const ReplicationSlotPersistentData& slot : slots) {
    pg::report(LOG,
               cat("dropping replication slot \"", NameStr(slot.name), "\", since another server is the primary now"));
    pg::call([&] { ReplicationSlotDrop(NameStr(slot.name), false); });
  }
  // One that is not following anybody yet may be the primary itself, restarted.
  if (WalRcvStreaming()) unlink(kTimelineFile);
}

// A base backup has no WAL from before it began.
bool has_wal_at(XLogRecPtr position) {
  TimeLineID timeline = 0;
  GetXLogReplayRecPtr(&timeline);
  for (std::array<char, MAXPGPATH> path{}; timeline > 0; --timeline) {
    XLogFilePath(path.data(), timeline, position / wal_segment_size, wal_segment_size);
    if (access(path.data(), F_OK) == 0) return true;
  }
  return false;
}

// Without a snapshot from where it restarts, decoding may be unable to give the first transactions. The server's own
// synchronization sees to that.
bool can_decode(const ReplicationSlotPersistentData& slot) {
  if (slot.restart_lsn == InvalidXLogRecPtr || pg::is_invalidated(slot) || !has_wal_at(slot.restart_lsn)) return false;
  std::array<char, MAXPGPATH> path{};
  snprintf(path.data(), path.size(), "pg_logical/snapshots/%X-%X.snap", static_cast<uint32>(slot.restart_lsn >> 32U),
           static_cast<uint32>(slot.restart_lsn));
  return pg::is_synchronized_copy(slot) || access(path.data(), F_OK) == 0;
}

bool can_capture() {
  try {
    capture::check_server_settings();
    return pg::workers_are_enabled();
  } catch (const Failure&) {
    return false;
  }
}

class Reporter {
 public:
  void report_if_due() {
    std::string names;
    std::string positions;
    for (const ReplicationSlotPersistentData& slot : our_slots()) {
      if (!can_decode(slot)) continue;
      names += NameStr(slot.name);
      positions += cat(",", NameStr(slot.name), "=", Scn{slot.confirmed_flush});
    }
    // The primary goes only by what it has heard since this server last connected.
    if (!WalRcvStreaming()) return reported_.clear();
    if (names == reported_ && (names.empty() || pg::Clock::now() < next_report_)) return;
    send_slot_report(cat(can_capture() ? "" : ",cannot_capture", positions));
    next_report_ = pg::Clock::now() + kSlotReportInterval;
    reported_ = names;
  }

 private:
  std::string reported_;
  pg::Clock::time_point next_report_;
};

}  // namespace

void watch_while_standby() {
  // Whoever promotes the server may clear the setting.
  std::string name = PrimarySlotName;
  for (Reporter reporter; RecoveryInProgress(); pg::wait(250ms)) {
    if (PrimarySlotName[0] != '\0') name = PrimarySlotName;
    drop_former_slots();
    reporter.report_if_due();
  }
  TimeLineID known = 0;
  std::ifstream(kTimelineFile) >> known;
  if (known == GetWALInsertionTimeLine()) return;
  std::ofstream(kTimelineFile) << GetWALInsertionTimeLine() << ' ' << (name.empty() && known != 0 ? "*" : name) << '\n';
}

}  // namespace streams::failover
