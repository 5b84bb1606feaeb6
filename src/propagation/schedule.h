// When a propagation's job lets it send, and when it tries again after a failure. Times are in microseconds.
#pragma once

#include <cstdint>
#include <optional>

namespace streams::propagation {

struct Schedule {
  bool is_enabled = false;
  // The present or coming window. Empty once the last is over.
  std::optional<std::int64_t> window_start;
  // Empty for a window without end.
  std::optional<std::int64_t> duration;
};

enum class JobPhase {
  // Nothing happens until somebody changes the job.
  Off,
  Waiting,
  Open,
  // The window has ended, and the next is yet to be chosen.
  Over,
};

struct JobVerdict {
  JobPhase phase = JobPhase::Off;
  // When the phase changes by itself.
  std::optional<std::int64_t> until;
};

JobVerdict judge(const Schedule& schedule, std::int64_t now);

// Where the next window begins, given what next_time has just said. A time that has passed means now, so that each
// window is whole and none is made up for.
std::optional<std::int64_t> next_window_start(std::optional<std::int64_t> next_time, std::int64_t now);

// The wait after that many failures in a row: `first`, doubling up to `longest`.
double retry_delay(std::int32_t failures, double first, double longest);

}  // namespace streams::propagation
