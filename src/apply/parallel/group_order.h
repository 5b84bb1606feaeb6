#pragma once

#include "apply/parallel/shared_state.h"

namespace streams::apply {

// Thrown in a server that leaves its group to the coordinator, with no error of its own.
struct GivenUp {
  const char* reason;
};

// One group's place in the order of groups.
//
// A group's server takes two heavyweight locks. It releases one when the group is entered, and the other when it has
// ended. Later groups wait by asking for those locks, so the deadlock detector sees every wait. They are session-level
// advisory locks, so that they last until the outcome is in the shared state.
class GroupOrder {
 public:
  GroupOrder(SharedState& shared, GroupNumber number, runtime::ServerCounters& counters);

  // These two throw GivenUp if a group that they wait for fails.
  Dependencies enter(const Footprint& footprint);
  // Waits until all groups up to `last` have committed, and returns whether any had not.
  bool await_commits(GroupNumber last, runtime::ServerActivity activity);

  // Once the transaction has ended.
  void end(Stage outcome);

 private:
  LOCKTAG stage_lock(GroupNumber number, Stage stage) const;
  bool has_reached(GroupNumber number, Stage stage) const;
  void await(GroupNumber number, Stage stage, runtime::ServerActivity activity);
  void release(Stage stage) const;

  SharedState& shared_;
  GroupNumber number_;
  runtime::ServerCounters& counters_;
};

}  // namespace streams::apply
