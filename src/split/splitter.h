// The manager's part in split and merge: it reads the facts, asks the planner, and takes each step in a transaction of
// its own. A step that meets a user's lock or a passing error is left for the next round.
#pragma once

#include "split/split_planner.h"
#include "pg/wait.h"

namespace streams::split {

class Splitter {
 public:
  // `lock_extension` keeps the extension until the transaction ends, and says whether there is one.
  explicit Splitter(bool (*lock_extension)()) : lock_extension_(lock_extension) {}

  // Notes, in the current transaction, that the catalog may have changed.
  void load();

  // Takes the steps that are due, and returns how soon to call again.
  pg::Milliseconds run_due_work();

 private:
  void take(std::int32_t capture_id, const SplitOrder& order) const;
  void record(std::int32_t stream_id, const Failure& failure) const;
  void in_catalog(const std::function<void()>& body) const;

  bool (*lock_extension_)();
  // Empty while no capture has a propagation.
  std::optional<pg::Clock::time_point> next_round_;
  std::map<std::int32_t, SplitPlanner> planners_;
};

}  // namespace streams::split
