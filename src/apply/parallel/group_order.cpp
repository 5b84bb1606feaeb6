#include "pg/server.h"

#include "apply/parallel/group_order.h"

namespace streams::apply {

using runtime::ServerActivity;

GroupOrder::GroupOrder(SharedState& shared, GroupNumber number, runtime::ServerCounters& counters)
    : shared_(shared), number_(number), counters_(counters) {
  for (const Stage stage : {Stage::Entered, Stage::Committed}) {
    const LOCKTAG tag = stage_lock(number_, stage);
    pg::call([&] { LockAcquire(&tag, ExclusiveLock, true, false); });
  }
  shared_.group(number_).stage = Stage::Begun;
}

LOCKTAG GroupOrder::stage_lock(GroupNumber number, Stage stage) const {
  // The advisory locks of SQL have 1 or 2 in the last field, so no user can take one of these.
  constexpr int kFirstStageLock = 0x5350;
  LOCKTAG tag;
  SET_LOCKTAG_ADVISORY(tag, MyDatabaseId, shared_.coordinator->pid, static_cast<std::uint32_t>(number),
                       kFirstStageLock + static_cast<int>(stage));
  return tag;
}

void GroupOrder::release(Stage stage) const {
  const LOCKTAG tag = stage_lock(number_, stage);
  pg::call([&] { LockRelease(&tag, ExclusiveLock, true); });
}

bool GroupOrder::has_reached(GroupNumber number, Stage stage) const {
  // In this order, since a settled group's place may have gone to another.
  const Stage reached = shared_.group(number).stage;
  if (number <= shared_.settled) return true;
  if (reached == Stage::Failed) throw GivenUp{"an earlier group was given up"};
  return reached >= stage;
}

void GroupOrder::await(GroupNumber number, Stage stage, ServerActivity activity) {
  if (has_reached(number, stage)) return;
  counters_.awaited_scn = shared_.group(number).end_scn.load();
  counters_.activity = activity;
  // This wait is short: nothing can block a server before it has taken its stage locks.
  while (!has_reached(number, Stage::Begun)) pg::wait(pg::Milliseconds(1));
  const LOCKTAG tag = stage_lock(number, stage);
  const int lock_timeout = std::exchange(LockTimeout, 0);
  pg::call([&] {
    LockAcquire(&tag, ShareLock, false, false);
    LockRelease(&tag, ShareLock, false);
  });
  LockTimeout = lock_timeout;
  if (!has_reached(number, stage)) throw GivenUp{"the server of an earlier group has ended"};
  counters_.awaited_scn = kNoScn;
  counters_.activity = ServerActivity::Executing;
}

Dependencies GroupOrder::enter(const Footprint& footprint) {
  await(number_ - 1, Stage::Entered, ServerActivity::WaitingForRows);
  Dependencies dependencies = shared_.last_writers.enter(number_, shared_.settled, footprint);
  shared_.group(number_).stage = Stage::Entered;
  release(Stage::Entered);
  return dependencies;
}

bool GroupOrder::await_commits(GroupNumber last, ServerActivity activity) {
  bool has_waited = false;
  for (GroupNumber number = shared_.settled + 1; number <= last; ++number) {
    has_waited |= !has_reached(number, Stage::Committed);
    await(number, Stage::Committed, activity);
  }
  return has_waited;
}

void GroupOrder::end(Stage outcome) {
  counters_.commit_scn = kNoScn;
  counters_.awaited_scn = kNoScn;
  counters_.activity = ServerActivity::Idle;
  if (shared_.group(number_).stage.exchange(outcome) < Stage::Entered) release(Stage::Entered);
  release(Stage::Committed);
  pg::wake(shared_.coordinator->waiter);
}

}  // namespace streams::apply
