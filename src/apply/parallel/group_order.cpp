#include "pg/server.h"

#include "apply/parallel/group_order.h"

namespace streams::parallel {

using runtime::ServerActivity;

Turn::Turn(Board& board, GroupNumber number, runtime::ServerCounters& counters)
    : board_(board), number_(number), counters_(counters) {
  for (const Stage stage : {Stage::Entered, Stage::Committed}) {
    const LOCKTAG tag = gate(number_, stage);
    pg::call([&] { LockAcquire(&tag, ExclusiveLock, true, false); });
  }
  board_.group(number_).stage = Stage::Begun;
}

LOCKTAG Turn::gate(GroupNumber number, Stage stage) const {
  // The advisory locks of SQL have 1 or 2 in the last field, so no user can take one of these.
  constexpr int kFirstGate = 0x5350;
  LOCKTAG tag;
  SET_LOCKTAG_ADVISORY(tag, MyDatabaseId, board_.coordinator->pid, static_cast<std::uint32_t>(number),
                       kFirstGate + static_cast<int>(stage));
  return tag;
}

void Turn::open(Stage stage) const {
  const LOCKTAG tag = gate(number_, stage);
  pg::call([&] { LockRelease(&tag, ExclusiveLock, true); });
}

bool Turn::has_reached(GroupNumber number, Stage stage) const {
  // In this order, since a settled group's place may have gone to another.
  const Stage reached = board_.group(number).stage;
  if (number <= board_.settled) return true;
  if (reached == Stage::Failed) throw GivenUp{"an earlier group was given up"};
  return reached >= stage;
}

void Turn::await(GroupNumber number, Stage stage, ServerActivity activity) {
  if (has_reached(number, stage)) return;
  counters_.awaited_scn = board_.group(number).end_scn.load();
  counters_.activity = activity;
  // Nothing can block a server before it has its gates.
  while (!has_reached(number, Stage::Begun)) pg::wait(pg::Milliseconds(1));
  const LOCKTAG tag = gate(number, stage);
  const int lock_timeout = std::exchange(LockTimeout, 0);
  pg::call([&] {
    LockAcquire(&tag, ShareLock, false, false);
    LockRelease(&tag, ShareLock, false);
  });
  LockTimeout = lock_timeout;
  if (!has_reached(number, stage)) throw GivenUp{"the server of an earlier group has ended"};
  counters_.awaited_scn = core::kNoScn;
  counters_.activity = ServerActivity::Executing;
}

core::Dependencies Turn::enter(const core::Footprint& footprint) {
  await(number_ - 1, Stage::Entered, ServerActivity::WaitingForRows);
  core::Dependencies dependencies = board_.ledger.enter(number_, board_.settled, footprint);
  board_.group(number_).stage = Stage::Entered;
  open(Stage::Entered);
  return dependencies;
}

bool Turn::await_commits(GroupNumber last, ServerActivity activity) {
  bool has_waited = false;
  for (GroupNumber number = board_.settled + 1; number <= last; ++number) {
    has_waited |= !has_reached(number, Stage::Committed);
    await(number, Stage::Committed, activity);
  }
  return has_waited;
}

void Turn::end(Stage outcome) {
  counters_.commit_scn = core::kNoScn;
  counters_.awaited_scn = core::kNoScn;
  counters_.activity = ServerActivity::Idle;
  if (board_.group(number_).stage.exchange(outcome) < Stage::Entered) open(Stage::Entered);
  open(Stage::Committed);
  pg::wake(board_.coordinator->waiter);
}

}  // namespace streams::parallel
