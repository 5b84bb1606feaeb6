// An apply's coordinator takes turns among the lanes that bring its source's changes to its queue.
#include "pg/server.h"

#include "apply/worker/lane_applier.h"
#include "pg/settings.h"
#include "apply/remote/far_table.h"

namespace streams::apply {
namespace {

// How long one lane keeps the servers while another may be waiting.
constexpr std::chrono::seconds kTimeSlice{1};

class Coordinator {
 public:
  explicit Coordinator(runtime::Worker& worker) : worker_(worker) {}

  [[noreturn]] void run() {
    reload();
    runtime::ApplyCounters& counters = worker_.state().apply;
    counters.coordinator().pid = MyProcPid;
    counters.coordinator().activity = runtime::ServerActivity::Idle;
    counters.startup_time = GetCurrentTimestamp();
    while (true) {
      pg::check_interrupts();
      if (worker_.is_stale()) reload();
      limits_.enforce();
      bool has_worked = false;
      for (auto& [incarnation, lane] : lanes_) {
        has_worked |= lane.step(lanes_.size() > 1 ? pg::Clock::now() + kTimeSlice : pg::Clock::time_point::max());
      }
      if (!has_worked) worker_.note_running();
      if (is_at_maximum() && !worker_.is_stale()) worker_.stop_at_limit("maximum_scn", true);
      servers_.dismiss_if_unused();
      worker_.idle(has_worked ? pg::Milliseconds(0) : limits_.time_left(std::chrono::seconds(10)));
    }
  }

 private:
  void reload() {
    worker_.refresh();
    limits_.reload();
    servers_.reload();
    const std::vector<queue::SubscriptionRow> rows = queue::queries::subscriptions(worker_.id());
    std::erase_if(lanes_, [&](const auto& lane) {
      return std::ranges::count(rows, lane.first, &queue::SubscriptionRow::incarnation) == 0;
    });
    for (const queue::SubscriptionRow& row : rows) {
      lanes_.try_emplace(row.incarnation, worker_, limits_, servers_, row).first->second.reload();
    }
    // An instantiation SCN may now point a partition's changes at another table.
    TablePlans::forget();
    remote::FarTable::forget_all();
  }

  bool is_at_maximum() const {
    return !lanes_.empty() && std::ranges::all_of(lanes_, [](const auto& lane) { return lane.second.is_at_maximum(); });
  }

  runtime::Worker& worker_;
  Limits limits_{worker_};
  ServerPool servers_{worker_};
  std::map<std::int64_t, LaneApplier> lanes_;
};

void apply_main(runtime::Worker& worker) {
  pg::pin_setting("session_replication_role", "replica");
  // The lane acknowledges nothing until its commits are durable, so none need wait for that.
  pg::pin_setting("synchronous_commit", "off");
  Coordinator(worker).run();
}

}  // namespace

STREAMS_EXPORT void streams_apply_main(Datum /*argument*/) {
  pg::entry([] { runtime::Worker::run(runtime::ProcessKind::Apply, apply_main); });
}

}  // namespace streams::apply
