#include "pg/server.h"

#include "queue/monitor.h"

#include "pg/disk.h"
#include "pg/query.h"
#include "pg/wal.h"
#include "queue/spill_files.h"
#include "runtime/fault_point.h"

namespace streams::queue {
namespace {

using namespace std::chrono_literals;

// Storing writes everything a second time, so a subscriber that is working hard is given longer than a stalled one.
constexpr auto kStallTime = 3s;
constexpr auto kBacklogTime = 60s;
constexpr std::size_t kStoreBytesAtOnce = std::size_t{16} << 20U;
constexpr std::int32_t kTrimRowsAtOnce = 512;

std::uint64_t stored_bytes_of(std::int32_t lane_id) {
  return pg::query_value<std::uint64_t>("SELECT stored_bytes FROM streams_catalog.lane_outline WHERE lane_id = $1",
                                        lane_id);
}

}  // namespace

void Monitor::load() {
  pg::execute("SELECT streams_catalog.giving_way('SELECT streams_catalog.subscribe_missing()')");
  const auto subscriptions =
      pg::query<std::int32_t, std::int32_t, Scn>("SELECT lane_id, process_id, scn FROM streams_catalog.subscription");
  for (const auto& [id, incarnation, queue_id, is_received, floor, stored_scn, stored_end, stored_bytes] :
       pg::query<std::int32_t, std::int64_t, std::int32_t, bool, Scn, Scn, std::uint64_t, std::uint64_t>(
           R"(SELECT lane_id, incarnation, queue_id, is_received, floor_scn, stored_scn, stored_end, stored_bytes
              FROM streams_catalog.lane_outline)")) {
    core::LaneOutline& outline = outlines_.emplace_back(
        core::LaneOutline{lane_key(incarnation), id, queue_id, floor, {stored_scn, stored_end}, stored_bytes, {}, {}});
    for (const auto& [lane_id, process_id, scn] : subscriptions) {
      if (lane_id == id) outline.subscribers.push_back({.id = process_id, .committed = {scn, 0}});
    }
    if (is_received) watches_[incarnation].lane_id = id;
  }
}

void Monitor::mirror(std::uint64_t generation) {
  auto outlines = std::exchange(outlines_, {});
  has_lanes_ = !outlines.empty();
  std::erase_if(watches_, [&](const auto& watch) {
    return std::ranges::count(outlines, lane_key(watch.first), &core::LaneOutline::key) == 0;
  });
  const core::LocalLsn read_at = pg::flush_later();
  for (core::LaneOutline& outline : outlines) outline.read_at = read_at;
  bool has_all = false;
  {
    const LockedQueues queues;
    has_all = queues->mirror(MyDatabaseId, outlines);
    database_.mirrored_generation = generation;
    for (core::Lane& lane : queues->lanes()) {
      if (lane.key.database != MyDatabaseId) continue;
      if (lane.statistics.startup_time == 0) lane.statistics.startup_time = GetCurrentTimestamp();
      if (database_.queues_may_release()) queues->release(lane);
    }
  }
  if (!has_all) pg::report(WARNING, cat("pg_streams can hold at most ", core::kMaxLanes, " lanes in one server"));
  runtime::wake_workers(MyDatabaseId);
}

bool Monitor::is_waiting_too_long(Watch& watch, core::Lane& lane) {
  const auto now = pg::Clock::now();
  std::uint64_t read = lane.subscribers().empty() ? 0 : lane.log.tail;
  std::uint64_t committed = read;
  for (const core::Subscriber& subscriber : lane.subscribers()) {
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
    for (const core::Lane& lane : queues->lanes()) {
      if (lane.key.database != MyDatabaseId || lane.log.spilled_bytes() == 0) continue;
      spilled.emplace_back(lane.key.incarnation, lane.has_spilled_awaited);
    }
  }
  if (spilled.empty()) return false;
  const core::DiskSpace disk = SpillFiles::disk_space();
  for (const auto& [incarnation, is_awaited] : spilled) {
    if (!(is_awaited ? disk.wants_back_transaction(taken) : disk.wants_back_backlog(taken))) continue;
    pg::report(LOG, cat("pg_streams removes a queue's spill files, since their disk has only ", disk.free_bytes >> 20U,
                        " MB to spare; their changes will be read from WAL again"));
    pg::execute("SELECT streams_catalog.giving_way('SELECT streams_catalog.empty_lane(%L)', $1::text)", incarnation);
  }
  return true;
}

pg::Milliseconds Monitor::tend() {
  if (!has_lanes_) return 1h;
  const bool has_spilled = give_back_disk();
  bool has_more = false;
  for (auto& [incarnation, watch] : watches_) {
    const core::LaneKey key = lane_key(incarnation);
    bool must_store = false;
    Scn trimmable = core::kNoScn;
    {
      const LockedQueues queues;
      core::Lane* lane = queues->find(key);
      if (lane == nullptr) continue;
      must_store = is_waiting_too_long(watch, *lane);
      if (lane->stored_bytes > 0) trimmable = lane->released_scn;
    }
    if (must_store) {
      has_more |= store(key, watch);
      watch.trimmed_scn = core::kNoScn;
    }
    if (trimmable > watch.trimmed_scn) has_more |= trim(key, watch, trimmable);
  }
  return has_more ? 0ms : has_spilled ? 100ms : 500ms;
}

bool Monitor::store(core::LaneKey key, const Watch& watch) {
  const std::uint64_t taken = LockedQueues()->disk_bytes();
  const std::uint64_t room = pg::disk_space_at(DatabasePath).room_for_backlog(taken);
  if (room < core::kMaxBatchBytes) return false;

  core::Bookmark stored;
  std::string batch;
  const auto read_next = [&] {
    const LockedQueues queues;
    const core::Lane& lane = *queues->find(key);
    auto outcome = core::QueuePool::Read::Again;
    while (outcome == core::QueuePool::Read::Again) {
      // The head may overtake this: what every subscriber has had need not be stored.
      stored = {std::max(stored.scn, lane.stored.scn), std::max({stored.offset, lane.stored.offset, lane.log.head})};
      outcome = queues->read(lane, stored.offset, batch);
    }
    return outcome == core::QueuePool::Read::Batch;
  };

  pg::begin_transaction();
  std::size_t bytes = 0;
  for (; bytes < std::min<std::uint64_t>(kStoreBytesAtOnce, room) && read_next(); bytes += batch.size()) {
    const core::BatchHeader header = core::verify_batch(batch);
    stored.scn = std::max(stored.scn, header.boundary());
    pg::execute("INSERT INTO streams_catalog.stored_batch VALUES ($1, $2, $3, $4, $5, $6)", watch.lane_id,
                stored.offset, header.end_scn, stored.scn, pg::Bytes{batch},
                static_cast<std::int32_t>(header.change_count));
    stored.offset += batch.size();
  }
  const std::uint64_t stored_bytes = stored_bytes_of(watch.lane_id);
  runtime::reach(runtime::FaultPoint::QueueBeforeStoreCommit);
  pg::commit_transaction();
  runtime::reach(runtime::FaultPoint::QueueAfterStoreCommit);

  const LockedQueues queues;
  queues->note_stored(*queues->find(key), stored, stored_bytes, pg::last_commit());
  return bytes >= kStoreBytesAtOnce;
}

bool Monitor::trim(core::LaneKey key, Watch& watch, Scn released_scn) {
  const auto deleted = pg::query_value<std::int64_t>("SELECT streams_catalog.trim_queue_table($1, $2, $3)",
                                                     watch.lane_id, released_scn, kTrimRowsAtOnce);
  if (deleted < kTrimRowsAtOnce) watch.trimmed_scn = released_scn;
  const std::uint64_t stored_bytes = stored_bytes_of(watch.lane_id);
  const LockedQueues queues;
  core::Lane& lane = *queues->find(key);
  queues->note_stored(lane, lane.stored, stored_bytes, pg::last_commit());
  return deleted == kTrimRowsAtOnce;
}

}  // namespace streams::queue
