#pragma once

#include "apply/parallel/shared_state.h"

namespace streams::parallel {

// Thrown in a server that leaves its group to the coordinator, with no error of its own.
struct GivenUp {
  const char* reason;
};

// One group's place in the order of groups.
//
// A group's server holds two gates, which are heavyweight locks, and opens them when the group is entered and when it
// has ended. Later groups wait at them, so the deadlock detector sees every wait. They are advisory locks of the
// session, which outlast a commit or abort until its outcome is on the board.
class Turn {
 public:
  Turn(Board& board, GroupNumber number, runtime::ServerCounters& counters);

  // These two throw GivenUp if a group that they wait for fails.
  core::Dependencies enter(const core::Footprint& footprint);
  // Waits until all groups up to `last` have committed, and returns whether any had not.
  bool await_commits(GroupNumber last, runtime::ServerActivity activity);

  // Once the transaction has ended.
  void end(Stage outcome);

 private:
  LOCKTAG gate(GroupNumber number, Stage stage) const;
  bool has_reached(GroupNumber number, Stage stage) const;
  void await(GroupNumber number, Stage stage, runtime::ServerActivity activity);
  void open(Stage stage) const;

  Board& board_;
  GroupNumber number_;
  runtime::ServerCounters& counters_;
};

}  // namespace streams::parallel
