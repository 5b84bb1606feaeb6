#pragma once

#include "runtime/worker.h"

namespace streams::capture {

// The parameters that end a capture's run. Messages and time count from the worker's start.
class Limits {
 public:
  void load(const runtime::Parameters& parameters) {
    maximum_scn_ = parameters.scn("MAXIMUM_SCN");
    messages_ = parameters.number("MESSAGE_LIMIT");
    seconds_ = parameters.number("TIME_LIMIT");
    disables_ = parameters.flag("DISABLE_ON_LIMIT");
  }

  // Nothing that commits after this may be captured.
  Scn maximum_scn() const { return maximum_scn_; }
  bool allows_more_than(std::uint64_t messages) const { return static_cast<double>(messages) < messages_; }
  bool has_time() const { return std::chrono::duration<double>(pg::Clock::now() - start_).count() < seconds_; }

  // Whether the capture stays down after a message or time limit.
  bool disables() const { return disables_; }

 private:
  pg::Clock::time_point start_ = pg::Clock::now();
  Scn maximum_scn_ = kEndlessScn;
  double messages_ = 0;
  double seconds_ = 0;
  bool disables_ = false;
};

}  // namespace streams::capture
