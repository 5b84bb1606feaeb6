#pragma once

#include "pg/server.h"

namespace streams::apply {

// The fast path takes locks in an order that the source never did. While this lasts a wait for one soon fails, so that
// a deadlock ends with the apply's rollback before a user's transaction can be chosen.
class BriefLockWaits {
 public:
  BriefLockWaits() = default;
  BriefLockWaits(const BriefLockWaits&) = delete;
  BriefLockWaits& operator=(const BriefLockWaits&) = delete;
  ~BriefLockWaits() { LockTimeout = outer_; }

 private:
  int outer_ = std::exchange(LockTimeout, std::max(DeadlockTimeout / 4, 1));
};

}  // namespace streams::apply
