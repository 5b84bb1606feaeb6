// The manager's care of its database's queues: it mirrors the catalog's lanes in shared memory, moves received
// batches that wait into the queue table, so that their sender can let go of them, and gives spill files back to a disk
// that fills up.
#pragma once

#include "queue/shared_queues.h"
#include "runtime/registry.h"

namespace streams::queue {

class Monitor {
 public:
  explicit Monitor(runtime::DatabaseState& database) : database_(database) {}

  // Reads the lanes from the catalog, in the current transaction.
  void load();

  // Puts what load() read, or nothing if the extension is gone, in shared memory. `generation` was read before it.
  void mirror(std::uint64_t generation);

  // Does a bounded amount of work, and returns how soon to call again.
  pg::Milliseconds run_due_work();

 private:
  // What is known of a received lane.
  struct Watch {
    std::int32_t lane_id = 0;
    // The slowest subscriber's offsets, added up, and since when they have not moved though there is work.
    std::uint64_t progress = 0;
    pg::Clock::time_point stalled_since = pg::Clock::now();
    // The log's tail at some moment, kept until every subscriber has passed it.
    std::uint64_t old_tail = 0;
    pg::Clock::time_point old_tail_time = pg::Clock::now();
    Scn trimmed_scn = kNoScn;
  };

  static bool give_back_disk();
  static bool is_waiting_too_long(Watch& watch, Lane& lane);
  static bool store(LaneKey key, const Watch& watch);
  static bool trim(LaneKey key, Watch& watch, Scn released_scn);

  runtime::DatabaseState& database_;
  std::vector<LaneOutline> outlines_;
  bool has_lanes_ = false;
  // By incarnation.
  std::map<std::int64_t, Watch> watches_;
};

}  // namespace streams::queue
