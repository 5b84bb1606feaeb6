// All the lanes of all the queues of a server, in one block of memory. The caller holds one lock around every call.
//
// The spill store gives that lock up for its reads and writes, so that a slow disk holds up only those who use it. A
// call that says `Again` may have done so: look the lane up anew, and repeat the call.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/disk_space.h"
#include "queue/lane.h"

namespace streams::queue {

inline constexpr std::size_t kMaxLanes = 256;

// What the catalog says of a lane.
struct LaneOutline {
  LaneKey key;
  std::int32_t id = 0;
  std::int32_t queue_id = 0;
  // Where the slowest subscriber stands, or the next one would begin.
  Scn floor = kNoScn;
  Bookmark stored;
  std::uint64_t stored_bytes = 0;
  // All of the above is durable once this is.
  LocalLsn read_at{};
  std::vector<Subscriber> subscribers;
};

class QueuePool {
 public:
  enum class Appended { Yes, Duplicate, NoRoom, Again };
  enum class Read { Batch, Nothing, InQueueTable, Again };

  static std::size_t bytes_for(std::size_t page_count);

  QueuePool(void* memory, std::size_t page_count, SpillStore& store);
  void initialize();

  std::span<Lane> lanes() { return std::span(state_->lanes).first(state_->lanes_in_reach); }
  Lane* find(LaneKey key);

  // Opens the database's new lanes, closes those that are gone, and updates the subscribers of the rest.
  // Returns false if some could not be opened for lack of room.
  bool mirror(std::uint32_t database, std::span<const LaneOutline> outlines);

  // When memory is short, the largest lane spills. There is no room once the lane's queue has `max_spill_bytes` on
  // disk, except for the lane's oldest transaction, which would otherwise wait for itself. Nor is there if `disk`
  // cannot spare it. Leave that out at first, and measure it after each `Again`.
  Appended append(Lane& lane, std::string_view batch, const format::BatchHeader& header, std::uint64_t max_spill_bytes,
                  const std::optional<DiskSpace>& disk);

  Read read(const Lane& lane, std::uint64_t offset, std::string& batch) const;

  // Of all lanes: in spill files, and there or in queue tables.
  std::uint64_t spilled_bytes();
  std::uint64_t disk_bytes();

  // Frees what no subscriber needs any more.
  void release(Lane& lane);

  // The queue table has the log up to `stored`, and is now of this size, as of the commit.
  void note_stored(Lane& lane, Bookmark stored, std::uint64_t table_bytes, LocalLsn commit);

  // Those to wake, once the lock is released, for what happened since the last call.
  std::vector<Waiter>& woken() { return woken_; }

 private:
  struct State {
    std::uint64_t last_serial;
    // No lane beyond these has been used.
    std::size_t lanes_in_reach;
    std::array<Lane, kMaxLanes> lanes;
  };

  Lane* open(const LaneOutline& outline);
  void close(Lane& lane);
  bool has_room(const Lane& lane, std::uint64_t max_spill_bytes);
  bool fits_in_memory(const Lane& lane, std::size_t bytes) const;
  bool spill_for(Lane& lane, const DiskSpace& disk);
  void free_before(Lane& lane, std::uint64_t offset);
  void wake(Waiter& waiter);

  State* state_;
  PagePool pages_;
  std::vector<Waiter> woken_;
};

}  // namespace streams::queue
