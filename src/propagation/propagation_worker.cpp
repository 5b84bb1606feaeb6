// A propagation sends every lane of its queue to one destination queue, over one connection.
//
// It keeps nothing but how far the destination has acknowledged. After any failure it exits, and its successor asks the
// destination where each lane stands. Outside its job's windows it stays up, with no connection.
#include "pg/server.h"

#include "pg/query.h"
#include "pg/settings.h"
#include "propagation/job.h"
#include "propagation/lane_sender.h"
#include "rules/load_rules.h"
#include "propagation/queries.h"

namespace streams::propagation {
namespace {

using namespace std::chrono_literals;

constexpr auto kLongestSleep = 10s;

using Lanes = std::map<std::int64_t, LaneSender>;

class Propagation {
 public:
  Propagation(runtime::Worker& worker, Job& job)
      : worker_(worker),
        job_(job),
        destination_(Destination::open(worker.id(), network_timeout(worker.parameters()))),
        queue_identity_(greet(worker, *destination_)) {}

  // Returns when the job's window has closed and nothing is left under way.
  void run() {
    reload();
    while (true) {
      pg::check_interrupts();
      take_receipts();
      const bool is_open = job_.is_open();
      const auto wake_time = pump(is_open);
      if (worker_.is_stale()) {
        reload();
        continue;
      }
      if (every_lane(&LaneSender::is_working)) worker_.note_success();
      if (!is_open && every_lane(&LaneSender::is_settled)) return;
      // Sending may have read receipts into libpq's buffer, where waiting on the socket would not find them.
      if (take_receipts() || (!destination_->is_congested() && any_lane(&LaneSender::has_more_to_send))) continue;
      destination_->wait(worker_, job_.time_left(pg::until(wake_time)));
    }
  }

 private:
  using LaneTest = bool (LaneSender::*)() const;

  bool every_lane(LaneTest test) const { return std::ranges::all_of(lanes_, test, &Lanes::value_type::second); }
  bool any_lane(LaneTest test) const { return std::ranges::any_of(lanes_, test, &Lanes::value_type::second); }

  // Gives each lane a turn, and returns when to do so again at the latest.
  pg::Clock::time_point pump(bool is_open) {
    auto wake_time = pg::Clock::now() + kLongestSleep;
    // Decided for all lanes at once, or the first would keep the socket to itself.
    const bool may_send = !destination_->is_congested();
    for (auto& [incarnation, lane] : lanes_) {
      if (worker_.is_stale()) break;
      askers_.insert(askers_.end(), lane.pump(rules_, is_open && worker_.is_queue_started(), may_send), &lane);
      lane.save_progress();
      wake_time = std::min(wake_time, lane.next_duty());
    }
    return wake_time;
  }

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
    job_.reload();
    destination_->configure(worker_.parameters());
    rules_ = std::make_shared<const rules::RuleBook>(rules::load_rules(worker_.id()));
    const std::vector<queue::SubscriptionRow> rows = queue::queries::subscriptions(worker_.id());
    // A forwarded lane is attached anew after each start of its source, so that the next hop checks its history too.
    std::set<std::int64_t> current;
    for (const queue::SubscriptionRow& row : rows) {
      const auto lane = lanes_.find(row.incarnation);
      if (lane != lanes_.end() && lane->second.token() == queries::history_token(row.lane_id))
        current.insert(row.incarnation);
    }
    if (current.size() < lanes_.size()) await_receipts();
    std::erase_if(lanes_, [&](const auto& lane) { return !current.contains(lane.first); });
    for (const queue::SubscriptionRow& row : rows) {
      if (lanes_.contains(row.incarnation)) continue;
      await_receipts();
      lanes_.try_emplace(row.incarnation, worker_, *destination_, row,
                         attach(worker_, *destination_, queue_identity_, row));
    }
    // This comes after attaching, which checks the history. A source of another history must not end any lanes.
    if (std::string streams = queries::streams(worker_.id()); streams != told_streams_) {
      await_receipts();
      tell_streams(worker_, *destination_, streams);
      told_streams_ = std::move(streams);
    }
    const pg::Time since = queries::sender(worker_.id()).value_or(queries::Sender{}).statistics_since;
    for (auto& [incarnation, lane] : lanes_) lane.count_since(since.microseconds);
  }

  runtime::Worker& worker_;
  Job& job_;
  std::unique_ptr<Destination> destination_;
  std::string queue_identity_;
  std::string told_streams_;
  std::shared_ptr<const rules::RuleBook> rules_;
  Lanes lanes_;
  // For each receipt that is still to come, the lane that it belongs to.
  std::deque<LaneSender*> askers_;
};

void propagation_main(runtime::Worker& worker) {
  // The lane acknowledges nothing until its commits are durable, so none need wait for that.
  pg::pin_setting("synchronous_commit", "off");
  Job job(worker.id());
  while (true) {
    if (worker.is_stale()) {
      worker.refresh();
      job.reload();
    } else if (job.is_open()) {
      Propagation(worker, job).run();
    } else {
      worker.idle(job.time_left(kLongestSleep));
    }
  }
}

}  // namespace

STREAMS_EXPORT void streams_propagation_main(Datum /*argument*/) {
  pg::entry([] { runtime::Worker::run(runtime::ProcessKind::Propagation, propagation_main); });
}

}  // namespace streams::propagation
