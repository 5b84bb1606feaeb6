// An apply takes turns among the lanes that bring its source's changes to its queue.
#include "pg/server.h"

#include "apply/lane_applier.h"
#include "pg/settings.h"

namespace streams::apply {
namespace {

using Lanes = std::map<std::int64_t, LaneApplier>;

void reload(runtime::Worker& worker, Lanes& lanes) {
  worker.refresh();
  const std::vector<queue::SubscriptionRow> rows = queue::load_subscriptions(worker);
  std::erase_if(lanes, [&](const auto& lane) {
    return std::ranges::count(rows, lane.first, &queue::SubscriptionRow::incarnation) == 0;
  });
  for (const queue::SubscriptionRow& row : rows) lanes.try_emplace(row.incarnation, worker, row).first->second.reload();
  // An instantiation SCN may now point a partition's changes at another table.
  TablePlans::forget();
}

void apply_main(runtime::Worker& worker) {
  pg::pin_setting("session_replication_role", "replica");
  // The lane acknowledges nothing until its commits are durable, so none need wait for that.
  pg::pin_setting("synchronous_commit", "off");
  Lanes lanes;
  reload(worker, lanes);
  while (true) {
    pg::check_interrupts();
    if (worker.is_stale()) reload(worker, lanes);
    bool has_worked = false;
    for (auto& [incarnation, lane] : lanes) has_worked |= lane.step();
    if (!has_worked) worker.note_success();
    worker.idle(has_worked ? pg::Milliseconds(0) : std::chrono::seconds(10));
  }
}

}  // namespace

STREAMS_EXPORT void streams_apply_main(Datum /*argument*/) {
  pg::entry([] { runtime::Worker::run(runtime::ProcessKind::Apply, apply_main); });
}

}  // namespace streams::apply
