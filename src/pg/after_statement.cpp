#include "pg/server.h"

#include "pg/after_statement.h"

namespace streams::pg {
namespace {

struct WaitingWork {
  SubTransactionId subtransaction = InvalidSubTransactionId;
  std::function<void()> run;
};
std::vector<WaitingWork> waiting_work;

void run_waiting_work(std::size_t first) {
  const std::vector<WaitingWork> due(waiting_work.begin() + first, waiting_work.end());
  waiting_work.resize(first);
  call([] {
    CommandCounterIncrement();
    PushActiveSnapshot(GetTransactionSnapshot());
  });
  for (const WaitingWork& work : due) work.run();
  call([] { PopActiveSnapshot(); });
}

// Not at a commit, since a statement such as DROP INDEX CONCURRENTLY has several.
void forget_at_abort(XactEvent event, void* /*argument*/) {
  if (event == XACT_EVENT_ABORT) waiting_work.clear();
}

void forget_at_rollback(SubXactEvent event, SubTransactionId aborted, SubTransactionId /*parent*/, void* /*argument*/) {
  if (event != SUBXACT_EVENT_ABORT_SUB) return;
  std::erase_if(waiting_work, [&](const WaitingWork& work) { return work.subtransaction >= aborted; });
}

}  // namespace

void run_work_after(const UtilityCall& utility) {
  const std::size_t first = waiting_work.size();
  utility.proceed();
  if (waiting_work.size() > first) entry([&] { run_waiting_work(first); });
}

void register_after_statement_callbacks() {
  RegisterXactCallback(forget_at_abort, nullptr);
  RegisterSubXactCallback(forget_at_rollback, nullptr);
}

void after_statement(std::function<void()> work) {
  waiting_work.push_back({GetCurrentSubTransactionId(), std::move(work)});
}

}  // namespace streams::pg
