// The server's one pool of queues, and the lock around it.
#pragma once

#include "queue/queue_pool.h"
#include "pg/guard.h"

namespace streams::queue {

void request_queue_memory();
void attach_queues();

// Access to the pool. Those whom the work concerns are woken when it ends, so that they do not wake into the lock.
class LockedQueues {
 public:
  LockedQueues();
  LockedQueues(const LockedQueues&) = delete;
  LockedQueues& operator=(const LockedQueues&) = delete;
  ~LockedQueues();

  QueuePool* operator->() const;
};

// Inside LockedQueues: gives the lock up for a while.
class UnlockedQueues {
 public:
  UnlockedQueues();
  UnlockedQueues(const UnlockedQueues&) = delete;
  UnlockedQueues& operator=(const UnlockedQueues&) = delete;
  ~UnlockedQueues();
};

inline LaneKey lane_key(std::int64_t incarnation) { return {MyDatabaseId, incarnation}; }

}  // namespace streams::queue
