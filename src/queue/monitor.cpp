#include "pg/server.h"

#include "queue/monitor.h"

#include "pg/disk.h"
#include "pg/query.h"
#include "pg/wal.h"
#include "queue/spill_files.h"
#include "runtime/fault_point.h"
#include "queue/queries.h"

namespace streams::queue {
namespace {

using namespace std::chrono_literals;

// Moving batches to the queue table writes them a second time. So a subscriber that is making progress is given longer
// than one that has stalled.
constexpr auto kStallTime = 3s;
constexpr auto kBacklogTime = 60s;
constexpr std::size_t kStoreBytesAtOnce = std::size_t{16} << 20U;
constexpr std::int32_t kTrimRowsAtOnce = 512;

}  // namespace

void Monitor::load() {
  queries::subscribe_missing();
  const auto subscriptions = queries::subscriptions(std::nullopt);
  for (const queries::LaneRow& lane : queries::lanes()) {
    LaneOutline& outline = outlines_.emplace_back(LaneOutline{lane_key(lane.incarnation),
                                                              lane.id,
                                                              lane.queue_id,
                                                              lane.floor_scn,
                                                              {lane.stored_scn, lane.stored_end},
                                                              lane.stored_bytes,
                                                              {},
                                                              {}});
    for (const queries::SubscriptionRow& row : subscriptions) {
      if (row.lane_id == lane.id) outline.subscribers.push_back({.id = row.process_id, .committed = {row.scn, 0}});
    }
    if (lane.is_received) watches_[lane.incarnation].lane_id = lane.id;
  }
}

void Monitor::mirror(std::uint64_t generation) {
  auto outlines = std::exchange(outlines_, {});
  has_lanes_ = !outlines.empty();
  std::erase_if(watches_, [&](const auto& watch) {
    return std::ranges::count(outlines, lane_key(watch.first), &LaneOutline::key) == 0;
  });
  const LocalLsn read_at = pg::flush_later();
  for (LaneOutline& outline : outlines) outline.read_at = read_at;
  bool has_all = false;
  {
    const LockedQueues queues;
    has_all = queues->mirror(MyDatabaseId, outlines);
    database_.mirrored_generation = generation;
    for (Lane& lane : queues->lanes()) {
      if (lane.key.database != MyDatabaseId) continue;
      if (lane.statistics.startup_time == 0) lane.statistics.startup_time = GetCurrentTimestamp();
      if (database_.queues_may_release()) queues->release(lane);
    }
  }
  if (!has_all) pg::report(WARNING, cat("pg_streams can hold at most ", kMaxLanes, " lanes in one server"));
  runtime::wake_workers(MyDatabaseId);
}

bool Monitor::is_waiting_too_long(Watch& watch, Lane& lane) {
  const auto now = pg::Clock::now();
  std::uint64_t read = lane.subscribers().empty() ? 0 : lane.log.tail;
  std::uint64_t committed = read;
  for (const Subscriber& subscriber : lane.subscribers()) {
    read = std::min(read, subscriber.read_offset);
    committed = std::min(committed, subscriber.committed.offset);
  }
  if (watch.progress != read + committed || committed == lane.log.tail) watch.stalled_since = now;
  watch.progress = read + committed;
  if (committed >= watch.old_tail) {
    watch.old_tail = lane.log.tail;
    watch.old_tail_time = now;
  }
  const bool is_late = now - watch.stalled_since >= kStallTime || now - watch.old_tail_time >= kBacklogTime;
  return is_late && std::max(lane.log.head, lane.stored.offset) < lane.log.tail;
}

// Returns whether this database has spill files.
bool Monitor::give_back_disk() {
  std::uint64_t taken = 0;
  std::vector<std::pair<std::int64_t, bool>> spilled;
  {
    const LockedQueues queues;
    taken = queues->spilled_bytes();
    for (const Lane& lane : queues->lanes()) {
      if (lane.key.database != MyDatabaseId || lane.log.spilled_bytes() == 0) continue;
      spilled.emplace_back(lane.key.incarnation, lane.has_spilled_awaited);
    }
  }
  if (spilled.empty()) return false;
  const DiskSpace disk = SpillFiles::disk_space();
  for (const auto& [incarnation, is_awaited] : spilled) {
    if (!(is_awaited ? disk.wants_back_transaction(taken) : disk.wants_back_backlog(taken))) continue;
    pg::report(LOG, cat("pg_streams removes a queue's spill files, since their disk has only ", disk.free_bytes >> 20U,
                        " MB to spare; their changes will be read from WAL again"));
    queries::empty_lane(incarnation);
  }
  return true;
}

pg::Milliseconds Monitor::run_due_work() {
  if (!has_lanes_) return 1h;
  const bool has_spilled = give_back_disk();
  bool has_more = false;
  for (auto& [incarnation, watch] : watches_) {
    const LaneKey key = lane_key(incarnation);
    bool must_store = false;
    Scn trimmable = kNoScn;
    {
      const LockedQueues queues;
      Lane* lane = queues->find(key);
      if (lane == nullptr) continue;
      must_store = is_waiting_too_long(watch, *lane);
      if (lane->stored_bytes > 0) trimmable = lane->released_scn;
    }
    if (must_store) {
      has_more |= store(key, watch);
      watch.trimmed_scn = kNoScn;
    }
    if (trimmable > watch.trimmed_scn) has_more |= trim(key, watch, trimmable);
  }
  return has_more ? 0ms : has_spilled ? 100ms : 500ms;
}

bool Monitor::store(LaneKey key, const Watch& watch) {
  const std::uint64_t taken = LockedQueues()->disk_bytes();
  const std::uint64_t room = pg::disk_space_at(DatabasePath).room_for_backlog(taken);
  if (room < format::kMaxBatchBytes) return false;

  Bookmark stored;
  std::string batch;
  const auto read_next = [&] {
    const LockedQueues queues;
    const Lane& lane = *queues->find(key);
    auto outcome = QueuePool::Read::Again;
    while (outcome == QueuePool::Read::Again) {
      // Start no earlier than the log's head: what every subscriber has had need not be stored.
      stored = {std::max(stored.scn, lane.stored.scn), std::max({stored.offset, lane.stored.offset, lane.log.head})};
      outcome = queues->read(lane, stored.offset, batch);
    }
    return outcome == QueuePool::Read::Batch;
  };

  pg::begin_transaction();
  std::size_t bytes = 0;
  for (; bytes < std::min<std::uint64_t>(kStoreBytesAtOnce, room) && read_next(); bytes += batch.size()) {
    const format::BatchHeader header = format::verify_batch(batch);
    stored.scn = std::max(stored.scn, header.boundary());
    queries::store_batch(watch.lane_id, stored, header, batch);
    stored.offset += batch.size();
  }
  const std::uint64_t stored_bytes = queries::stored_bytes(watch.lane_id);
  runtime::reach(runtime::FaultPoint::QueueBeforeStoreCommit);
  pg::commit_transaction();
  runtime::reach(runtime::FaultPoint::QueueAfterStoreCommit);

  const LockedQueues queues;
  queues->note_stored(*queues->find(key), stored, stored_bytes, pg::last_commit());
  return bytes >= kStoreBytesAtOnce;
}

bool Monitor::trim(LaneKey key, Watch& watch, Scn released_scn) {
  const auto deleted = queries::trim_queue_table(watch.lane_id, released_scn, kTrimRowsAtOnce);
  if (deleted < kTrimRowsAtOnce) watch.trimmed_scn = released_scn;
  const std::uint64_t stored_bytes = queries::stored_bytes(watch.lane_id);
  const LockedQueues queues;
  Lane& lane = *queues->find(key);
  queues->note_stored(lane, lane.stored, stored_bytes, pg::last_commit());
  return deleted == kTrimRowsAtOnce;
}

}  // namespace streams::queue
