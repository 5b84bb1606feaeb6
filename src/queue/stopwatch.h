#pragma once

#include "pg/wait.h"

namespace streams::queue {

// For the elapsed times of the statistics.
class Stopwatch {
 public:
  // The microseconds since the last call, or since it was made.
  std::int64_t lap() {
    const auto before = std::exchange(began_, pg::Clock::now());
    return std::chrono::round<std::chrono::microseconds>(began_ - before).count();
  }

 private:
  pg::Clock::time_point began_ = pg::Clock::now();
};

}  // namespace streams::queue
