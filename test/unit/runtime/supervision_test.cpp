#include "runtime/supervision.h"

#include <gtest/gtest.h>

namespace streams::runtime {
namespace {

using Ids = std::vector<std::int32_t>;
using Wanted = std::vector<WantedProcess>;

constexpr std::int64_t kIntervalMs = Supervisor::kStartIntervalMs;

TEST(Supervisor, StartsTheMissingAndStopsTheUnwanted) {
  const auto orders = Supervisor().decide(Wanted{{1}, {2}, {4}}, {2, 3}, 1000);
  EXPECT_EQ(orders.start, (Ids{1, 4}));
  EXPECT_EQ(orders.stop, Ids{3});
  EXPECT_FALSE(orders.next_decision_ms);
}

TEST(Supervisor, WakesForTheEarliestRetry) {
  Supervisor supervisor;
  const Wanted wanted{{1, 3000}, {2, 2000}, {3, 1500}};
  auto orders = supervisor.decide(wanted, {3}, 1000);
  EXPECT_EQ(orders.start, Ids{});
  EXPECT_EQ(orders.next_decision_ms, 2000);
  orders = supervisor.decide(wanted, {3}, 2000);
  EXPECT_EQ(orders.start, Ids{2});
  EXPECT_EQ(orders.next_decision_ms, 3000);
}

TEST(Supervisor, PacesAWorkerThatKeepsDying) {
  Supervisor supervisor;
  for (std::int64_t now_ms = 0; now_ms < 5 * kIntervalMs; ++now_ms) {
    const auto orders = supervisor.decide(Wanted{{1}}, {}, now_ms);
    ASSERT_EQ(orders.start, now_ms % kIntervalMs == 0 ? Ids{1} : Ids{}) << now_ms;
    if (!orders.start.empty()) continue;
    ASSERT_EQ(orders.next_decision_ms, (now_ms / kIntervalMs + 1) * kIntervalMs);
  }
}

TEST(Supervisor, StopAndStartIsNotPaced) {
  Supervisor supervisor;
  supervisor.decide(Wanted{{1}}, {}, 1000);
  supervisor.decide({}, {1}, 1001);
  EXPECT_EQ(supervisor.decide(Wanted{{1}}, {}, 1002).start, Ids{1});
}

TEST(Supervisor, ClockSetBackDelaysNothing) {
  Supervisor supervisor;
  supervisor.decide(Wanted{{1}}, {}, 1'000'000);
  EXPECT_EQ(supervisor.decide(Wanted{{1}}, {}, 1000).start, Ids{1});
}

}  // namespace
}  // namespace streams::runtime
