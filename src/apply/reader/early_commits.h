#pragma once

#include "queue/subscription.h"

namespace streams::apply {

// The stretches of a lane that are applied although its position is still before them. Each is recorded in the
// transaction that applies it, under commit_serialization DEPENDENT_TRANSACTIONS.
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
  std::vector<std::tuple<Scn, Scn>> stretches_;
};

}  // namespace streams::apply
