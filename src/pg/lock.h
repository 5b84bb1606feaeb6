#pragma once

#include "pg/server.h"

namespace streams::pg {

// Holds a lightweight lock. Nothing that can raise a server error may run meanwhile; exceptions are fine.
class HeldLock {
 public:
  explicit HeldLock(LWLock* lock) : lock_(lock) { LWLockAcquire(lock, LW_EXCLUSIVE); }
  HeldLock(const HeldLock&) = delete;
  HeldLock& operator=(const HeldLock&) = delete;
  ~HeldLock() { LWLockRelease(lock_); }

 private:
  LWLock* lock_;
};

}  // namespace streams::pg
