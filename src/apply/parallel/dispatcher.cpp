#include "pg/server.h"

#include "apply/parallel/dispatcher.h"

#include "pg/query.h"
#include "pg/settings.h"

namespace streams::apply {
namespace {

constexpr std::size_t kServerGroupBytes = std::size_t{1} << 20U;
constexpr std::size_t kServerGroupBatches = 64;
// A server holds its group in memory. The coordinator applies a transaction that would make it larger, part by part.
constexpr std::size_t kMaxGroupBytes = std::size_t{8} << 20U;
constexpr std::size_t kMaxPenalty = 64;

}  // namespace

bool Dispatcher::run(pg::Clock::time_point deadline) {
  is_in_backlog_ = false;
  if (!pool_.is_wanted() || !reader_.early_commits().is_empty()) return false;
  if (reader_.subscription().committed_scn() < serial_until_) return false;
  const Group first = next_group();
  // With nothing behind it, a group is quicker to apply than to hand over.
  if (!first.is_full || reader_.peek(first.batch_count) == nullptr) return false;
  is_in_backlog_ = true;
  if (serial_groups_ > 0) {
    --serial_groups_;
    return false;
  }
  if (!is_worth_servers() || !pool_.ensure_running()) return false;

  is_serialized_ = worker_.parameters().text("COMMIT_SERIALIZATION") == "FULL";
  while (!has_failure()) {
    const bool goes_on = limits_.has_time() && pg::Clock::now() < deadline;
    const auto server = goes_on ? pool_.free_server() : std::nullopt;
    const Group group = server ? next_group() : Group{};
    // Whatever was configured before a batch arrived must apply to it.
    if (server && group.batch_count > 0 && (group.is_full || !open_.empty()) && !worker_.is_stale()) {
      hand_over(*server, group);
    } else if (open_.empty()) {
      return true;
    } else {
      worker_.idle(std::chrono::seconds(1));
      pool_.check_health();
    }
    retire_committed();
  }
  recover();
  return true;
}

void Dispatcher::note_own_work(std::size_t bytes, pg::Clock::duration took) {
  if (is_in_backlog_) own_time_per_byte_ = took / static_cast<double>(bytes);
}

// Servers take some 50 ms to start and to fill their caches, and gain nothing while the coordinator keeps up.
bool Dispatcher::is_worth_servers() const {
  return pool_.is_started() || own_time_per_byte_ * static_cast<double>(reader_.subscription().waiting_bytes()) >=
                                   pg::parallel_apply_threshold();
}

Dispatcher::Group Dispatcher::next_group() {
  Group group;
  std::size_t bytes = 0;
  for (std::size_t count = 1; !group.is_full; ++count) {
    const LaneReader::Arrival* next = reader_.peek(count - 1);
    if (next == nullptr || (count > 1 && next->fit == format::StreamPosition::Fit::Restart)) break;
    const format::BatchHeader& header = next->batch.header;
    const std::uint64_t transactions = group.transactions + header.transaction_count;
    bytes += header.length;
    // Only the coordinator can cut a batch at a limit.
    if (header.end_scn > limits_.last_scn() || !limits_.allows(open_transactions_ + transactions)) break;
    if (bytes > kMaxGroupBytes || header.has_pieces) break;
    if (header.is_continued) continue;
    group = {count, transactions, next->boundary, std::max(group.commit_time, header.last_commit_time),
             bytes >= kServerGroupBytes || count >= kServerGroupBatches};
  }
  return group;
}

void Dispatcher::hand_over(std::size_t server, Group group) {
  const queue::Subscription& subscription = reader_.subscription();
  const Scn follows = open_.empty() ? subscription.committed_scn() : open_.back().boundary.scn;
  group.number = pool_.assign(server, {0, subscription.row().incarnation, follows, group.boundary.scn,
                                       group.commit_time, group.batch_count, is_serialized_});
  for (std::size_t i = 0; i < group.batch_count; ++i) pool_.send(server, reader_.pass().batch.bytes);
  reader_.release();
  open_.push_back(group);
  open_transactions_ += group.transactions;
}

void Dispatcher::retire_committed() {
  SharedState& shared = pool_.shared();
  for (; !open_.empty() && shared.group(open_.front().number).stage == Stage::Committed; open_.pop_front()) {
    const Group& group = open_.front();
    queue::Subscription& subscription = reader_.subscription();
    if (is_serialized_) {
      subscription.publish(group.boundary, shared.group(group.number).commit);
    } else {
      pg::in_transaction([&] {
        subscription.save(group.boundary.scn, group.commit_time);
        reader_.early_commits().erase_up_to(group.boundary.scn);
      });
      subscription.publish(group.boundary);
    }
    shared.counters().taken += shared.group(group.number).transactions;
    shared.settled = group.number;
    open_transactions_ -= group.transactions;
    penalty_ -= penalty_ > 0 ? 1 : 0;
    worker_.note_success();
  }
}

bool Dispatcher::has_failure() const {
  return std::ranges::any_of(
      open_, [&](const Group& each) { return pool_.shared().group(each.number).stage == Stage::Failed; });
}

void Dispatcher::recover() {
  SharedState& shared = pool_.shared();
  while (std::ranges::any_of(open_,
                             [&](const Group& each) { return shared.group(each.number).stage < Stage::Committed; })) {
    worker_.idle(std::chrono::seconds(1));
    pool_.check_health();
  }
  retire_committed();
  for (const Group& group : open_) {
    const SharedState::Group& outcome = shared.group(group.number);
    if (outcome.stage == Stage::Committed) shared.counters().taken += outcome.transactions;
  }
  serial_until_ = open_.back().boundary.scn;
  shared.settled = open_.back().number;
  open_.clear();
  open_transactions_ = 0;
  serial_groups_ = penalty_;
  penalty_ = std::min(2 * penalty_ + 4, kMaxPenalty);
  reader_.rewind();
  reader_.early_commits().load();
}

}  // namespace streams::apply
