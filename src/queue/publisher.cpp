#include "pg/server.h"

#include "queue/publisher.h"

#include "pg/settings.h"
#include "pg/wait.h"
#include "pg/wal.h"
#include "queue/spill_files.h"
#include "queue/stopwatch.h"
#include "runtime/standbys.h"

namespace streams::queue {
namespace {

constexpr auto kOpeningTime = std::chrono::seconds(10);

void count_newest_batch(Lane& lane, std::size_t bytes, std::uint32_t messages, const Traffic& arrival) {
  LaneStatistics& counted = lane.statistics;
  counted.ledger.append(lane.log.tail - bytes, bytes, messages, GetCurrentTimestamp(), [&](std::uint64_t offset) {
    return std::ranges::any_of(lane.subscribers(), [&](const auto& one) { return one.committed.offset == offset; });
  });
  counted.received.bytes += arrival.bytes;
  counted.received.wire_bytes += arrival.wire_bytes;
  counted.received.pickle_time += arrival.pickle_time;
}

}  // namespace

Publisher::Publisher(LaneKey lane) : key_(lane) {
  for (const auto deadline = pg::Clock::now() + kOpeningTime; pg::Clock::now() < deadline && pg::workers_are_enabled();
       pg::wait(pg::Milliseconds(2))) {
    const LockedQueues queues;
    if (Lane* found = queues->find(key_)) {
      token_ = ++found->publisher;
      found->is_paused = false;
      found->statistics.publisher_pid = MyProcPid;
      start_ = found->position.boundary();
      return;
    }
  }
  throw Failure(sqlstate::kConfigurationLimit, "the queue's manager has not opened the stream's lane",
                cat("Check that pg_streams.enabled is on, that max_worker_processes leaves a worker free, and that the "
                    "server has no more than ",
                    kMaxLanes, " lanes."));
}

Lane& Publisher::my_lane(const LockedQueues& queues) const {
  Lane* lane = queues->find(key_);
  if (lane == nullptr) throw Failure(sqlstate::kObjectInUse, "the stream's lane has been removed from its queue");
  if (lane->publisher != token_) throw Failure(sqlstate::kObjectInUse, "another sender has taken over the stream");
  return *lane;
}

bool Publisher::offer(std::string_view batch, const format::BatchHeader& header, const Traffic& arrival) const {
  using Appended = QueuePool::Appended;
  Stopwatch stopwatch;
  for (std::optional<DiskSpace> disk;; disk = SpillFiles::disk_space()) {
    const LockedQueues queues;
    Lane& lane = my_lane(queues);
    const Appended outcome = queues->append(lane, batch, header, pg::max_spill_bytes(), disk);
    if (outcome == Appended::Again) continue;
    if (outcome == Appended::Yes) count_newest_batch(lane, batch.size(), header.change_count, arrival);
    lane.statistics.enqueue_time += stopwatch.lap();
    if (outcome != Appended::NoRoom) return true;
    lane.publisher_waiter = pg::this_process();
    return false;
  }
}

bool Publisher::has_lane() const {
  const LockedQueues queues;
  return queues->find(key_) != nullptr;
}

Scn Publisher::acknowledged() const {
  const LocalLsn durable = runtime::within_standbys(pg::durable_wal());
  const LockedQueues queues;
  return my_lane(queues).acknowledge(durable);
}

}  // namespace streams::queue
