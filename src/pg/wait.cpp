#include "pg/server.h"

#include "pg/wait.h"

#include "pg/server_settings.h"

namespace streams::pg {

Waiter this_process() { return Waiter{static_cast<std::int32_t>(MyProc - ProcGlobal->allProcs)}; }

void wake(Waiter waiter) {
  if (waiter != Waiter::None) SetLatch(&ProcGlobal->allProcs[static_cast<std::int32_t>(waiter)].procLatch);
}

bool wait(Milliseconds timeout, pgsocket socket, int socket_events) {
  constexpr int kEvents = WL_LATCH_SET | WL_TIMEOUT | WL_EXIT_ON_PM_DEATH;
  const long milliseconds = std::clamp<long>(timeout.count(), 0, INT_MAX);
  return call([&] {
    const int events = socket == PGINVALID_SOCKET ? WaitLatch(MyLatch, kEvents, milliseconds, PG_WAIT_EXTENSION)
                                                  : WaitLatchOrSocket(MyLatch, kEvents | socket_events, socket,
                                                                      milliseconds, PG_WAIT_EXTENSION);
    ResetLatch(MyLatch);
    CHECK_FOR_INTERRUPTS();
    if (MyBgworkerEntry != nullptr && ConfigReloadPending != 0 && !HistoricSnapshotActive()) {
      ConfigReloadPending = 0;
      ProcessConfigFile(PGC_SIGHUP);
      if (!OidIsValid(MyDatabaseId)) publish_server_settings();
    }
    return (events & socket_events) != 0;
  });
}

}  // namespace streams::pg
