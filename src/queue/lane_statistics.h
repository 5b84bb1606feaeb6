// What the v$ views count. It lives with the lane in shared memory, so it outlasts any worker. A message is an LCR.
// Times are the server's timestamps, and durations are in microseconds.
#pragma once

#include <array>
#include <cstdint>
#include <functional>

#include "base/scn.h"

namespace streams::queue {

// Turns a log's offsets into numbers of messages, in fixed space. It marks where batches begin and, when it runs out of
// marks, gives up the most crowded ones; between marks it estimates.
class MessageLedger {
 public:
  static constexpr std::size_t kMarks = 128;

  // A mark that `is_pinned` is kept, so that the count there stays exact. Fewer than kMarks - 1 may be.
  void append(std::uint64_t offset, std::uint64_t bytes, std::uint64_t messages, std::int64_t time,
              const std::function<bool(std::uint64_t)>& is_pinned);
  void forget_before(std::uint64_t offset);

  std::uint64_t total() const { return end_.messages; }
  std::int64_t last_time() const { return end_.time; }
  std::uint64_t count_before(std::uint64_t offset) const;

  // When the first message from `offset` on was appended, or a little earlier; zero if there is none.
  std::int64_t time_at(std::uint64_t offset) const;

 private:
  struct Mark {
    std::uint64_t offset = 0;
    std::uint64_t messages = 0;
    std::int64_t time = 0;
  };

  // The last mark at or before the offset, or else the first.
  std::size_t find(std::uint64_t offset) const;
  const Mark& after(std::size_t index) const { return index + 1 < count_ ? marks_[index + 1] : end_; }
  void erase(std::size_t first, std::size_t last);

  std::array<Mark, kMarks> marks_{};
  std::size_t count_ = 0;
  Mark end_;
};

// What has crossed a link, as either end sees it.
struct Traffic {
  std::uint64_t messages = 0;
  std::uint64_t bytes = 0;
  std::uint64_t wire_bytes = 0;
  std::int64_t pickle_time = 0;
  // When the source committed the newest transaction, and when it crossed.
  std::int64_t last_commit_time = 0;
  std::int64_t last_transfer_time = 0;
};

struct SenderStatistics {
  // The propagation's statistics_since when these began.
  std::int64_t since = 0;
  Traffic traffic{};
  std::uint64_t max_batch_bytes = 0;
  std::int64_t dequeue_time = 0;
  std::int64_t rule_time = 0;
  std::int64_t propagation_time = 0;
  Scn high_water_mark = kNoScn;
  bool is_sending = false;
  bool is_refused = false;
};

struct LaneStatistics {
  MessageLedger ledger{};
  std::int64_t startup_time = 0;
  std::int32_t publisher_pid = 0;
  std::int64_t enqueue_time = 0;
  // The messages that have ever gone to disk, and the offset up to which they are counted.
  std::uint64_t spilled_messages = 0;
  std::uint64_t spilled_until = 0;
  Traffic received{};
};

}  // namespace streams::queue
