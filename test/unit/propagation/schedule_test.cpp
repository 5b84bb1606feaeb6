#include "propagation/schedule.h"

#include <limits>

#include "support.h"

namespace streams::propagation {
namespace {

using namespace format;

constexpr std::int64_t kNever = std::numeric_limits<std::int64_t>::max();

// The model counts ticks down, and knows nothing of times.
struct Countdown {
  bool tick() {
    if (to_wait == 0 && to_send == 0 && windows_left > 0) {
      --windows_left;
      to_wait = std::max<std::int64_t>(pause, 0);
      to_send = duration;
    }
    std::int64_t& counter = to_wait > 0 ? to_wait : to_send;
    const bool is_open = to_wait == 0 && to_send > 0;
    counter = std::max<std::int64_t>(counter - 1, 0);
    return is_open;
  }

  std::int64_t duration;
  std::int64_t pause;
  std::int64_t windows_left;
  std::int64_t to_wait;
  std::int64_t to_send = duration;
};

TEST(Schedule, JobThatSleepsAsToldIsOpenWhenTheModelIs) {
  for (unsigned seed = 0; seed < 500; ++seed) {
    Random random(seed);
    const auto below = [&](std::size_t limit) { return static_cast<std::int64_t>(random.below(limit)); };
    // A negative pause is a next_time in the past.
    Countdown model{.duration = 1 + below(9), .pause = below(12) - 3, .windows_left = below(8), .to_wait = below(10)};
    std::int64_t windows_left = model.windows_left;
    Schedule schedule{true, model.to_wait, model.duration};
    JobVerdict verdict = judge(schedule, 0);
    for (std::int64_t now = 0; now < 200; ++now) {
      if (now == verdict.until) verdict = judge(schedule, now);
      if (verdict.phase == JobPhase::Over) {
        schedule.window_start =
            next_window_start(windows_left-- > 0 ? std::optional(now + model.pause) : std::nullopt, now);
        verdict = judge(schedule, now);
      }
      ASSERT_EQ(verdict.phase == JobPhase::Open, model.tick()) << "seed " << seed << " at " << now;
      ASSERT_EQ(judge({false, schedule.window_start, schedule.duration}, now).phase, JobPhase::Off);
    }
    EXPECT_EQ(verdict.phase, JobPhase::Off) << "seed " << seed;
  }
}

TEST(Schedule, EndlessWindowsAndTimes) {
  for (const std::optional<std::int64_t> duration : {std::optional<std::int64_t>(), std::optional(kNever)}) {
    const JobVerdict verdict = judge({true, 5, duration}, kNever - 1);
    EXPECT_EQ(verdict.phase, JobPhase::Open);
    EXPECT_FALSE(verdict.until);
  }
  EXPECT_FALSE(next_window_start(kNever, 7));
}

TEST(Schedule, RetryDelayDoublesUpToItsLimit) {
  double expected = 1;
  for (std::int32_t failures = 1; failures < 5000; ++failures, expected = std::min(2 * expected, 300.0)) {
    ASSERT_EQ(retry_delay(failures, 1, 300), expected);
  }
}

}  // namespace
}  // namespace streams::propagation
