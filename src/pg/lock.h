#pragma once

#include "pg/server.h"

namespace streams::pg {

// Holds a lightweight lock. Nothing that can raise a server error may run meanwhile; exceptions are fine.
class HeldLock {
 public:
  explicit HeldLock(LWLock* lock, LWLockMode mode = LW_EXCLUSIVE) : lock_(lock) { LWLockAcquire(lock, mode); }
  HeldLock(const HeldLock&) = delete;
  HeldLock& operator=(const HeldLock&) = delete;
  ~HeldLock() { LWLockRelease(lock_); }

 private:
  LWLock* lock_;
};

}  // namespace streams::pg
