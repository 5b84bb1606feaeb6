// What SQL can see of this database's lanes and their subscribers.
#include "pg/server.h"

#include "pg/function.h"
#include "queue/shared_queues.h"

namespace streams::queue {
namespace {

std::vector<Lane> copy_lanes() {
  std::vector<Lane> lanes;
  const LockedQueues queues;
  std::ranges::copy_if(queues->lanes(), std::back_inserter(lanes),
                       [](const Lane& lane) { return lane.key.database == MyDatabaseId; });
  return lanes;
}

}  // namespace

STREAMS_FUNCTION(list_lanes) {
  pg::ResultSet rows(fcinfo);
  for (const Lane& lane : copy_lanes()) {
    rows.add({lane.id, lane.queue_id, lane.log.memory_bytes(), lane.log.spilled_bytes(), lane.stored_bytes,
              lane.position.boundary(), lane.released_scn, lane.acked_scn, lane.is_paused});
  }
  return pg::kVoid;
}

STREAMS_FUNCTION(is_short_of_disk) {
  return BoolGetDatum(std::ranges::any_of(copy_lanes(), [&](const Lane& lane) {
    return lane.queue_id == PG_GETARG_INT32(0) && lane.is_paused && lane.is_short_of_disk;
  }));
}

STREAMS_FUNCTION(lane_counters) {
  pg::ResultSet rows(fcinfo);
  for (const Lane& lane : copy_lanes()) {
    const LaneStatistics& counted = lane.statistics;
    const MessageLedger& ledger = counted.ledger;
    const std::uint64_t gone = ledger.count_before(lane.log.head);
    rows.add({lane.id, pg::Time{counted.startup_time}, counted.publisher_pid, ledger.total(), ledger.total() - gone,
              ledger.count_before(lane.log.memory_start) - gone, counted.spilled_messages,
              pg::Time{ledger.time_at(lane.log.head)}, pg::Time{ledger.last_time()}, counted.enqueue_time,
              counted.received.bytes, counted.received.wire_bytes, counted.received.pickle_time});
  }
  return pg::kVoid;
}

STREAMS_FUNCTION(subscriber_counters) {
  pg::ResultSet rows(fcinfo);
  for (Lane& lane : copy_lanes()) {
    const MessageLedger& ledger = lane.statistics.ledger;
    for (const Subscriber& subscriber : lane.subscribers()) {
      const std::uint64_t done = std::max(subscriber.committed.offset, lane.log.head);
      rows.add({lane.id, subscriber.id, ledger.total() - ledger.count_before(done),
                ledger.total() - ledger.count_before(std::max(subscriber.read_offset, done)),
                pg::Time{ledger.time_at(done)}, subscriber.dequeued_messages, pg::Time{subscriber.last_dequeue_time}});
    }
  }
  return pg::kVoid;
}

STREAMS_FUNCTION(sender_counters) {
  pg::ResultSet rows(fcinfo);
  for (Lane& lane : copy_lanes()) {
    for (const Subscriber& subscriber : lane.subscribers()) {
      const SenderStatistics& sent = subscriber.sent;
      const Traffic& traffic = sent.traffic;
      rows.add({subscriber.id, pg::Time{sent.since}, traffic.messages, traffic.bytes, traffic.wire_bytes,
                sent.max_batch_bytes, sent.dequeue_time, sent.rule_time, traffic.pickle_time, sent.propagation_time,
                sent.high_water_mark, pg::Time{traffic.last_commit_time}, pg::Time{traffic.last_transfer_time},
                sent.is_sending, sent.is_refused});
    }
  }
  return pg::kVoid;
}

}  // namespace streams::queue
