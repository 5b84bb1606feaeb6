#pragma once

#include "apply/settings/apply_context.h"
#include "pg/wait.h"

namespace streams::apply {

// In a group, a queued transaction is tried again and again. Whatever ends its clash at one member reaches the others
// as changes, and so ends it there too.
class ErrorRetries {
 public:
  // Between transactions. It takes at most a tenth of the apply's time.
  void run_if_due(const ApplyContext& context);

 private:
  pg::Clock::time_point due_;
};

}  // namespace streams::apply
