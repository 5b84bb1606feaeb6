#include "pg/server.h"

#include "pg/after_statement.h"

namespace streams::pg {
namespace {

ProcessUtility_hook_type next_statement_hook = nullptr;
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

void on_statement(PlannedStmt* statement, const char* text, bool is_read_only, ProcessUtilityContext context,
                  ParamListInfo parameters, QueryEnvironment* environment, DestReceiver* receiver,
                  QueryCompletion* completion) {
  const std::size_t first = waiting_work.size();
  (next_statement_hook != nullptr ? next_statement_hook : standard_ProcessUtility)(
      statement, text, is_read_only, context, parameters, environment, receiver, completion);
  if (waiting_work.size() > first) entry([&] { run_waiting_work(first); });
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

void install_statement_hook() {
  next_statement_hook = std::exchange(ProcessUtility_hook, on_statement);
  RegisterXactCallback(forget_at_abort, nullptr);
  RegisterSubXactCallback(forget_at_rollback, nullptr);
}

void after_statement(std::function<void()> work) {
  waiting_work.push_back({GetCurrentSubTransactionId(), std::move(work)});
}

}  // namespace streams::pg
