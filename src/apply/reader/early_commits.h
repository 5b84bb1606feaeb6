#pragma once

#include "queue/subscription.h"
#include "apply/queries.h"

namespace streams::apply {

// Under commit_serialization DEPENDENT_TRANSACTIONS a group may commit before earlier ones, and so before the lane's
// position can move. It records its range of SCNs in the same commit, so that it is skipped after a restart.
class EarlyCommits {
 public:
  EarlyCommits(std::int32_t apply_id, std::int32_t lane_id) : apply_id_(apply_id), lane_id_(lane_id) {}

  // While no server is at work.
  void load();
  bool is_empty() const { return stretches_.empty(); }
  bool contains(Scn commit_scn) const;

  void record(Scn follows, Scn end_scn) const;
  // In the transaction that moves the position there.
  void erase_up_to(Scn position) const;

 private:
  std::int32_t apply_id_;
  std::int32_t lane_id_;
  std::vector<queries::ScnRange> stretches_;
};

}  // namespace streams::apply
