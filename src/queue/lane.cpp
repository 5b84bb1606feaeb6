#include "queue/lane.h"

#include <algorithm>
#include <vector>

#include "base/failure.h"
#include "base/text.h"

namespace streams::queue {

Subscriber* Lane::find_subscriber(std::int32_t subscriber_id) {
  for (Subscriber& subscriber : subscribers()) {
    if (subscriber.id == subscriber_id) return &subscriber;
  }
  return nullptr;
}

void Lane::set_subscribers(std::span<const Subscriber> wanted) {
  if (wanted.size() > kMaxSubscribers) {
    throw Failure(sqlstate::kConfigurationLimit, cat("a queue can have at most ", kMaxSubscribers, " subscribers"));
  }
  std::vector<Subscriber> merged(wanted.begin(), wanted.end());
  for (Subscriber& subscriber : merged) {
    if (const Subscriber* known = find_subscriber(subscriber.id)) subscriber = *known;
  }
  std::copy(merged.begin(), merged.end(), subscriber_slots.begin());
  subscriber_count = merged.size();
}

bool Lane::is_being_read() {
  return subscriber_count > 0 && std::ranges::all_of(subscribers(), [&](const Subscriber& subscriber) {
           return subscriber.read_offset >= log.memory_start || subscriber.waiter != Waiter::None;
         });
}

std::uint64_t Lane::release() {
  if (subscriber_count == 0) return log.head;
  Bookmark slowest{kEndlessScn, log.tail};
  for (const Subscriber& subscriber : subscribers()) {
    slowest = {std::min(slowest.scn, subscriber.committed.scn), std::min(slowest.offset, subscriber.committed.offset)};
  }
  released_scn = std::max(released_scn, slowest.scn);
  return slowest.offset;
}

void Lane::count_spill(std::uint64_t offset) {
  const std::uint64_t from = std::max(statistics.spilled_until, log.head);
  if (offset <= from) return;
  statistics.spilled_messages += statistics.ledger.count_before(offset) - statistics.ledger.count_before(from);
  statistics.spilled_until = offset;
}

Scn Lane::acknowledge(LocalLsn durable) {
  // Under steady commits the newest one is never flushed yet. So one position is remembered, and acknowledged once its
  // own commit is.
  if (pending_lsn <= durable) {
    acked_scn = std::max(acked_scn, pending_scn);
    pending_scn = std::max(released_scn, stored.scn);
    pending_lsn = commit_lsn;
    if (pending_lsn <= durable) acked_scn = pending_scn;
  }
  return acked_scn;
}

}  // namespace streams::queue
