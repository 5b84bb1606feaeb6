#pragma once

#include "pg/server.h"

namespace streams::pg {

// Holds a lightweight lock. Nothing that can raise a server error may run meanwhile; exceptions are fine.
class LockGuard {
 public:
  explicit LockGuard(LWLock* lock, LWLockMode mode = LW_EXCLUSIVE) : lock_(lock) { LWLockAcquire(lock, mode); }
  LockGuard(const LockGuard&) = delete;
  LockGuard& operator=(const LockGuard&) = delete;
  ~LockGuard() { LWLockRelease(lock_); }

 private:
  LWLock* lock_;
};

}  // namespace streams::pg
