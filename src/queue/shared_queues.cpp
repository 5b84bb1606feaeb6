#include "pg/server.h"

#include "queue/shared_queues.h"

#include "pg/settings.h"
#include "pg/wait.h"
#include "queue/spill_files.h"

namespace streams::queue {
namespace {

constexpr const char* kName = "pg_streams queues";

SpillFiles spill_files;
std::optional<QueuePool> pool;
LWLock* pool_lock = nullptr;

std::size_t page_count() { return pg::pool_bytes() / kPageBytes; }

}  // namespace

void request_queue_memory() {
  RequestAddinShmemSpace(QueuePool::bytes_for(page_count()));
  RequestNamedLWLockTranche(kName, 1);
}

void attach_queues() {
  bool exists = false;
  void* memory = ShmemInitStruct(kName, QueuePool::bytes_for(page_count()), &exists);
  pool.emplace(memory, page_count(), spill_files);
  pool_lock = &GetNamedLWLockTranche(kName)->lock;
  if (!exists) pool->initialize();
}

LockedQueues::LockedQueues() { LWLockAcquire(pool_lock, LW_EXCLUSIVE); }

LockedQueues::~LockedQueues() {
  LWLockRelease(pool_lock);
  for (const Waiter waiter : pool->woken()) pg::wake(waiter);
  pool->woken().clear();
  spill_files.remove_discarded();
}

UnlockedQueues::UnlockedQueues() { LWLockRelease(pool_lock); }

UnlockedQueues::~UnlockedQueues() { LWLockAcquire(pool_lock, LW_EXCLUSIVE); }

QueuePool* LockedQueues::operator->() const { return &*pool; }

}  // namespace streams::queue
