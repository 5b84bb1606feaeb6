// A propagation sends every lane of its queue to one destination queue, over one connection.
//
// It keeps nothing but how far the destination has acknowledged. After any failure it exits, and its successor asks the
// destination where each lane stands.
#include "pg/server.h"

#include "pg/query.h"
#include "pg/settings.h"
#include "propagation/lane_sender.h"
#include "rules/load_rules.h"

namespace streams::propagation {
namespace {

using namespace std::chrono_literals;

class Propagation {
 public:
  explicit Propagation(runtime::Worker& worker)
      : worker_(worker),
        destination_(Destination::open(
            worker, pg::query_value<std::optional<std::string>>(
                        "SELECT link_name FROM streams_catalog.propagation WHERE process_id = $1", worker.id()))),
        queue_identity_(greet(worker, *destination_)) {}

  [[noreturn]] void run() {
    reload();
    while (true) {
      pg::check_interrupts();
      take_receipts();
      auto wake_time = pg::Clock::now() + 10s;
      for (auto& [incarnation, lane] : lanes_) {
        if (worker_.is_stale()) break;
        askers_.insert(askers_.end(), lane.pump(rules_), &lane);
        lane.save_progress();
        wake_time = std::min(wake_time, lane.next_duty());
      }
      if (worker_.is_stale()) {
        reload();
        continue;
      }
      if (std::ranges::all_of(lanes_, [](const auto& lane) { return lane.second.is_working(); }))
        worker_.note_success();
      // Sending may have read receipts into libpq's buffer, where waiting on the socket would not find them.
      if (!take_receipts()) destination_->wait(worker_, pg::until(wake_time));
    }
  }

 private:
  bool take_receipts() {
    bool has_any = false;
    while (const std::optional<Receipt> receipt = destination_->poll()) {
      askers_.front()->take(*receipt);
      askers_.pop_front();
      has_any = true;
    }
    return has_any;
  }

  void await_receipts() {
    while (take_receipts(), !askers_.empty()) destination_->wait(worker_, 1s);
  }

  void reload() {
    worker_.refresh();
    rules_ = std::make_shared<const core::RuleBook>(rules::load_rules(worker_.id()));
    const std::vector<queue::SubscriptionRow> rows = queue::load_subscriptions(worker_);
    const auto is_gone = [&](const auto& lane) {
      return std::ranges::count(rows, lane.first, &queue::SubscriptionRow::incarnation) == 0;
    };
    if (std::ranges::any_of(lanes_, is_gone)) await_receipts();
    std::erase_if(lanes_, is_gone);
    for (const queue::SubscriptionRow& row : rows) {
      if (lanes_.contains(row.incarnation)) continue;
      await_receipts();
      lanes_.try_emplace(row.incarnation, worker_, *destination_, row, attach(*destination_, queue_identity_, row));
    }
  }

  runtime::Worker& worker_;
  std::unique_ptr<Destination> destination_;
  std::string queue_identity_;
  std::shared_ptr<const core::RuleBook> rules_;
  std::map<std::int64_t, LaneSender> lanes_;
  // Whose each coming receipt is.
  std::deque<LaneSender*> askers_;
};

void propagation_main(runtime::Worker& worker) {
  // The lane acknowledges nothing until its commits are durable, so none need wait for that.
  pg::pin_setting("synchronous_commit", "off");
  Propagation(worker).run();
}

}  // namespace

STREAMS_EXPORT void streams_propagation_main(Datum /*argument*/) {
  pg::entry([] { runtime::Worker::run(runtime::ProcessKind::Propagation, propagation_main); });
}

}  // namespace streams::propagation
