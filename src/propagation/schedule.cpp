#include "propagation/schedule.h"

#include <algorithm>
#include <cmath>
#include <limits>

namespace streams::propagation {

JobVerdict judge(const Schedule& schedule, std::int64_t now) {
  if (!schedule.is_enabled || !schedule.window_start) return {JobPhase::Off, {}};
  if (now < *schedule.window_start) return {JobPhase::Waiting, schedule.window_start};
  std::int64_t end = 0;
  if (!schedule.duration || __builtin_add_overflow(*schedule.window_start, *schedule.duration, &end)) {
    return {JobPhase::Open, {}};
  }
  return now < end ? JobVerdict{JobPhase::Open, end} : JobVerdict{JobPhase::Over, {}};
}

std::optional<std::int64_t> next_window_start(std::optional<std::int64_t> next_time, std::int64_t now) {
  if (!next_time || *next_time == std::numeric_limits<std::int64_t>::max()) return std::nullopt;
  return std::max(*next_time, now);
}

double retry_delay(std::int32_t failures, double first, double longest) {
  return std::min(std::ldexp(first, std::max(failures, 1) - 1), longest);
}

}  // namespace streams::propagation
