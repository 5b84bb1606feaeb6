#include "pg/server.h"

#include "queue/shared_queues.h"

#include "pg/function.h"
#include "pg/settings.h"
#include "pg/wait.h"
#include "queue/spill_files.h"

namespace streams::queue {
namespace {

constexpr const char* kName = "pg_streams queues";

SpillFiles spill_files;
std::optional<core::QueuePool> pool;
LWLock* pool_lock = nullptr;

std::size_t page_count() { return pg::pool_bytes() / core::kPageBytes; }

}  // namespace

void request_queue_memory() {
  RequestAddinShmemSpace(core::QueuePool::bytes_for(page_count()));
  RequestNamedLWLockTranche(kName, 1);
}

void attach_queues() {
  bool exists = false;
  void* memory = ShmemInitStruct(kName, core::QueuePool::bytes_for(page_count()), &exists);
  pool.emplace(memory, page_count(), spill_files);
  pool_lock = &GetNamedLWLockTranche(kName)->lock;
  if (!exists) pool->initialize();
}

LockedQueues::LockedQueues() { LWLockAcquire(pool_lock, LW_EXCLUSIVE); }

LockedQueues::~LockedQueues() {
  LWLockRelease(pool_lock);
  for (const core::Waiter waiter : pool->woken()) pg::wake(waiter);
  pool->woken().clear();
}

core::QueuePool* LockedQueues::operator->() const { return &*pool; }

STREAMS_FUNCTION(list_lanes) {
  std::vector<core::Lane> lanes;
  {
    const LockedQueues queues;
    std::ranges::copy_if(queues->lanes(), std::back_inserter(lanes),
                         [](const core::Lane& lane) { return lane.key.database == MyDatabaseId; });
  }
  pg::ResultSet rows(fcinfo);
  for (const core::Lane& lane : lanes) {
    rows.add({lane.id, lane.queue_id, lane.log.memory_bytes(), lane.log.spilled_bytes(), lane.stored_bytes,
              lane.position.boundary(), lane.released_scn, lane.acked_scn, lane.is_paused});
  }
  return pg::kVoid;
}

}  // namespace streams::queue
