#include "queue/lane.h"

#include <algorithm>

#include "support.h"

namespace streams::queue {
namespace {

using namespace format;

Subscriber subscriber(std::int32_t id, std::uint64_t scn = 0, std::uint64_t offset = 0) {
  return {.id = id, .committed = {Scn{scn}, offset}};
}

TEST(Lane, SubscribersKeepTheirPlaces) {
  Lane lane;
  lane.set_subscribers(std::array{subscriber(1, 10), subscriber(2, 20)});
  lane.set_subscribers(std::array{subscriber(3, 5), subscriber(2)});
  EXPECT_EQ(lane.find_subscriber(1), nullptr);
  EXPECT_EQ(lane.find_subscriber(2)->committed.scn, Scn{20});
  EXPECT_EQ(lane.find_subscriber(3)->committed.scn, Scn{5});
}

TEST(Lane, OneSubscriberTooManyIsRefused) {
  Lane lane;
  lane.set_subscribers(std::vector<Subscriber>(kMaxSubscribers));
  EXPECT_EQ(failure_of([&] { lane.set_subscribers(std::vector<Subscriber>(kMaxSubscribers + 1)); }).sqlstate,
            sqlstate::kConfigurationLimit);
  EXPECT_EQ(lane.subscribers().size(), kMaxSubscribers);
}

TEST(Lane, SlowestSubscriberHoldsTheLog) {
  Lane lane;
  lane.log.tail = 900;
  lane.set_subscribers(std::array{subscriber(1, 30, 300), subscriber(2, 20, 200)});
  EXPECT_EQ(lane.release(), 200U);
  EXPECT_EQ(lane.released_scn, Scn{20});
  lane.set_subscribers(std::array{subscriber(1)});
  EXPECT_EQ(lane.release(), 300U);
}

TEST(Lane, WithNoSubscriberOnlyTheQueueTableIsAcknowledged) {
  Lane lane;
  lane.log.tail = 900;
  EXPECT_EQ(lane.release(), 0U);
  EXPECT_EQ(lane.acknowledge(LocalLsn{100}), kNoScn);
  lane.stored = {Scn{20}, 200};
  EXPECT_EQ(lane.acknowledge(LocalLsn{100}), Scn{20});
}

TEST(Lane, AcknowledgementIsNeverAheadOfWhatACrashWouldLeave) {
  for (unsigned seed = 0; seed < 100; ++seed) {
    SCOPED_TRACE(cat("seed ", seed));
    Random random(seed);
    Lane lane;
    lane.set_subscribers(std::array{subscriber(1), subscriber(2)});
    // For each local LSN, what survives if WAL is durable up to there.
    std::vector<Scn> survives{kNoScn};
    std::uint64_t durable = 0;
    Scn acknowledged = kNoScn;
    for (int step = 0; step < 200; ++step) {
      const auto subscribers = lane.subscribers();
      Scn& moved = random.one_in(3) ? lane.stored.scn : subscribers[random.below(2)].committed.scn;
      moved = Scn{raw(moved) + random.below(10)};
      lane.commit_lsn = LocalLsn{survives.size()};
      survives.push_back(
          std::max(lane.stored.scn, std::min(subscribers[0].committed.scn, subscribers[1].committed.scn)));
      lane.release();

      if (random.one_in(3)) durable += random.below(survives.size() - durable);
      const Scn answer = lane.acknowledge(LocalLsn{durable});
      ASSERT_LE(answer, survives[durable]);
      ASSERT_GE(answer, acknowledged);
      acknowledged = answer;
    }
    EXPECT_EQ(lane.acknowledge(lane.commit_lsn), survives.back());
  }
}

TEST(Lane, AcknowledgementKeepsUpThoughTheNewestCommitIsNeverDurable) {
  constexpr std::uint64_t kLag = 3;
  Lane lane;
  for (std::uint64_t now = 2 * kLag; now < 100; ++now) {
    lane.released_scn = Scn{now};
    lane.commit_lsn = LocalLsn{now};
    const Scn answer = lane.acknowledge(LocalLsn{now - kLag});
    if (now < 3 * kLag) continue;
    ASSERT_GE(raw(answer), now - 2 * kLag);
  }
}

}  // namespace
}  // namespace streams::queue
