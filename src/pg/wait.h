// Clocks, sleeping and waking.
#pragma once

#include "pg/guard.h"
#include "base/waiter.h"

namespace streams::pg {

using Clock = std::chrono::steady_clock;
using Milliseconds = std::chrono::milliseconds;

inline Milliseconds until(Clock::time_point deadline) {
  return std::chrono::ceil<Milliseconds>(deadline - Clock::now());
}

Waiter this_process();
void wake(Waiter waiter);

// Sleeps until this process is woken, the socket is ready or the time is up, then serves interrupts.
// Returns whether the socket is ready.
bool wait(Milliseconds timeout, pgsocket socket = PGINVALID_SOCKET, int socket_events = 0);

}  // namespace streams::pg
