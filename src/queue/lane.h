// Queues. A lane is one stream's batches in one queue, with each subscriber's position in them.
//
// One publisher feeds several subscribers that run at different speeds, in bounded memory, and nothing may be lost in a
// crash. Writing every batch durably would double the cost of replication, so a lane is only a cache of what its
// publisher can send again: from WAL, or from the queue before this one.
//
// Batches are freed once every subscriber has committed past them. The publisher is told to forget them only when those
// commits are flushed, or when the batches are in the queue table.
//
// A crash empties every lane. The manager opens each again at its slowest subscriber's position, and the publisher
// refills it from there.
#pragma once

#include <array>

#include "queue/lane_statistics.h"
#include "queue/paged_log.h"
#include "format/stream_position.h"
#include "base/waiter.h"

namespace streams::queue {

inline constexpr std::size_t kMaxSubscribers = 64;

// A place to read on from: every batch before `offset` ends at or before `scn`.
struct Bookmark {
  Scn scn = kNoScn;
  std::uint64_t offset = 0;
};

struct Subscriber {
  std::int32_t id = 0;
  Bookmark committed;
  std::uint64_t read_offset = 0;
  Waiter waiter = Waiter::None;

  std::uint64_t dequeued_messages = 0;
  std::int64_t last_dequeue_time = 0;
  SenderStatistics sent{};
};

struct LaneKey {
  std::uint32_t database = 0;
  // Random, so that a lane made anew is never taken for an old one.
  std::int64_t incarnation = 0;

  bool operator==(const LaneKey&) const = default;
};

struct Lane {
  std::span<Subscriber> subscribers() { return std::span(subscriber_slots).first(subscriber_count); }
  Subscriber* find_subscriber(std::int32_t subscriber_id);

  // Makes the subscribers these. One that is already there keeps its place.
  void set_subscribers(std::span<const Subscriber> wanted);

  // Whether what is published next belongs to the oldest transaction that the lane holds.
  bool is_at_oldest_transaction() const { return position.boundary() <= released_scn; }

  // Whether it has subscribers, and all keep up with the publisher.
  bool is_being_read();

  // Brings released_scn up to date, and returns the offset before which nobody needs the log.
  std::uint64_t release();

  // The SCN up to which the publisher may forget, given how much of this server's WAL is durable.
  Scn acknowledge(LocalLsn durable);

  // Counts the log up to the offset as having gone to disk. Call it before the head moves there.
  void count_spill(std::uint64_t offset);

  LaneKey key;
  std::int32_t id = 0;
  std::int32_t queue_id = 0;
  PagedLog log;
  format::StreamPosition position;

  // The part of the log that has been copied to the queue table, and that table's present size.
  Bookmark stored;
  std::uint64_t stored_bytes = 0;

  // Every subscriber has committed up to here.
  Scn released_scn = kNoScn;
  // The newest of the commits behind released_scn and `stored`.
  LocalLsn commit_lsn{};
  Scn acked_scn = kNoScn;
  Scn pending_scn = kNoScn;
  LocalLsn pending_lsn{};

  // A new publisher displaces the one before.
  std::uint64_t publisher = 0;
  Waiter publisher_waiter = Waiter::None;
  bool is_paused = false;
  // Whether the disk's free space, and not max_spill_size, is the cause.
  bool is_short_of_disk = false;
  // Whether what it last spilled was part of a transaction that every subscriber was waiting for.
  bool has_spilled_awaited = false;

  LaneStatistics statistics;

  std::size_t subscriber_count = 0;
  std::array<Subscriber, kMaxSubscribers> subscriber_slots;
};

}  // namespace streams::queue
