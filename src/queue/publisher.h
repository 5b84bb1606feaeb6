#pragma once

#include "queue/shared_queues.h"

namespace streams::queue {

// A capture's or a receiver's hold on a lane. A later publisher displaces it, and its calls then throw.
class Publisher {
 public:
  // Waits for the manager to open the lane.
  explicit Publisher(LaneKey lane);

  // Where this publisher is to begin.
  Scn start() const { return start_; }

  // False if the queue has no room. This process is then woken when there may be.
  // `arrival` is a receiver's account of the batch.
  bool offer(std::string_view batch, const format::BatchHeader& header, const Traffic& arrival = {}) const;

  // False once the lane has been removed, or emptied to be filled anew.
  bool has_lane() const;

  // Up to where the changes are durable beyond this lane.
  Scn acknowledged() const;

 private:
  Lane& my_lane(const LockedQueues& queues) const;

  LaneKey key_;
  std::uint64_t token_ = 0;
  Scn start_ = kNoScn;
};

}  // namespace streams::queue
