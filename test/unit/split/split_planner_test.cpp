#include "split/split_planner.h"

#include <algorithm>
#include <array>

#include "support.h"

namespace streams::split {
namespace {

using namespace format;

constexpr std::int64_t kTickMs = 500;
constexpr std::uint64_t kBytesEachTick = 1'000;
constexpr std::uint64_t kFast = 5 * kBytesEachTick;

// A capture and its streams, which follow the planner's orders and check that each is legal. Stream 0 is always well.
class World {
 public:
  explicit World(std::size_t streams) : speeds(streams, kFast) {
    capture.head = Scn{1};
    for (std::size_t id = 0; id < streams; ++id) {
      capture.streams.push_back({.id = static_cast<std::int32_t>(id),
                                 .scn = capture.head,
                                 .merge_threshold_s = 60,
                                 .behind_since_ms = std::nullopt});
    }
  }

  void run(std::int64_t seconds) {
    for (const std::int64_t end_ms = now_ms_ + seconds * 1000; now_ms_ < end_ms; now_ms_ += kTickMs) {
      capture.head = Scn{raw(capture.head) + kBytesEachTick};
      for (StreamFacts& stream : capture.streams) {
        stream.is_up = speeds[stream.id] > 0;
        if (stream.phase < SplitPhase::Split || stream.clone == CloneState::Running) {
          stream.scn = std::min(capture.head, Scn{raw(stream.scn) + speeds[stream.id]});
        }
      }
      for (const SplitOrder& order : planner.decide(capture, now_ms_)) obey(order, capture.streams[order.stream_id]);
      EXPECT_LE(count(SplitPhase::Splitting), 1);
    }
  }

  std::ptrdiff_t count(SplitPhase phase) const {
    return std::ranges::count(capture.streams, phase, &StreamFacts::phase);
  }

  // The oldest position that the capture's own lane must keep.
  Scn held() const {
    Scn oldest = capture.head;
    for (const StreamFacts& stream : capture.streams) {
      if (stream.phase < SplitPhase::Split) oldest = std::min(oldest, stream.scn);
      if (stream.phase == SplitPhase::Merging) oldest = std::min(oldest, stream.merge_scn);
    }
    return oldest;
  }

  CaptureFacts capture;
  SplitPlanner planner;
  // Bytes in each tick; zero is a link that is down.
  std::vector<std::uint64_t> speeds;
  bool has_free_slot = true;
  int splits = 0;

 private:
  static void advance(StreamFacts& stream, SplitPhase from, SplitPhase to) {
    EXPECT_EQ(stream.phase, from);
    stream.phase = to;
  }

  void obey(const SplitOrder& order, StreamFacts& stream) {
    stream.behind_since_ms = order.behind_since_ms;
    switch (order.step) {
      case SplitStep::Begin:
        EXPECT_NE(stream.id, 0);
        EXPECT_LE(stream.phase, SplitPhase::Refused);
        stream.phase = has_free_slot ? SplitPhase::Splitting : SplitPhase::Refused;
        stream.clone = CloneState::Stopped;
        stream.was_up = false;
        break;
      case SplitStep::Forget:
        advance(stream, SplitPhase::Refused, SplitPhase::Joined);
        break;
      case SplitStep::Detach:
        advance(stream, SplitPhase::Splitting, SplitPhase::Split);
        ++splits;
        break;
      case SplitStep::StartClone:
      case SplitStep::StopClone:
        EXPECT_EQ(stream.phase, SplitPhase::Split);
        stream.was_up = order.step == SplitStep::StartClone;
        stream.clone = stream.was_up ? CloneState::Running : CloneState::Stopped;
        break;
      case SplitStep::BeginMerge:
        stream.merge_scn = held();
        advance(stream, SplitPhase::Split, SplitPhase::Merging);
        break;
      case SplitStep::CancelMerge:
        advance(stream, SplitPhase::Merging, SplitPhase::Split);
        break;
      case SplitStep::Rejoin:
        EXPECT_GE(stream.scn, held()) << "the merge would leave a gap";
        advance(stream, SplitPhase::Merging, SplitPhase::Joined);
        break;
      case SplitStep::NoteLag:
        break;
    }
    if (stream.phase <= SplitPhase::Refused) stream.behind_since_ms.reset();
  }

  std::int64_t now_ms_ = 0;
};

TEST(SplitPlanner, AnyWeatherEndsWithEveryStreamMergedAndCaughtUp) {
  int splits = 0;
  for (unsigned seed = 0; seed < 200 && !HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    Random random(seed);
    World world(2 + random.below(4));
    world.capture.split_threshold_s = static_cast<double>(random.below(30));
    world.capture.split_wal_bytes = static_cast<double>(kBytesEachTick * (1 + random.below(60)));
    for (int spell = 0; spell < 30; ++spell) {
      world.speeds[1 + random.below(world.speeds.size() - 1)] =
          std::array<std::uint64_t, 3>{0, 100, kFast}[random.below(3)];
      world.has_free_slot = !random.one_in(5);
      // A crash loses all that the planner remembers.
      if (random.one_in(6)) world.planner = {};
      world.run(1 + static_cast<std::int64_t>(random.below(20)));
    }

    // Links that stay down come to hold nothing back.
    world.has_free_slot = true;
    std::fill(world.speeds.begin() + 1, world.speeds.end(), 0);
    world.run(45);
    EXPECT_EQ(world.held(), world.capture.head);

    std::ranges::fill(world.speeds, kFast);
    world.run(200);
    EXPECT_EQ(world.count(SplitPhase::Joined), std::ssize(world.speeds));
    EXPECT_EQ(world.held(), world.capture.head);
    splits += world.splits;
  }
  EXPECT_GT(splits, 1000);
}

TEST(SplitPlanner, SplitsAtTheThresholdAndOnlyOnceForOneOutage) {
  World world(2);
  world.capture.split_threshold_s = 20;
  world.speeds[1] = 0;
  world.run(20);
  EXPECT_EQ(world.count(SplitPhase::Joined), 2);
  world.run(1);
  EXPECT_EQ(world.count(SplitPhase::Split), 1);
  world.run(100);
  world.speeds[1] = 2 * kBytesEachTick;
  world.run(300);
  EXPECT_EQ(world.count(SplitPhase::Joined), 2);
  EXPECT_EQ(world.splits, 1);
}

TEST(SplitPlanner, NoSplitWithoutLimitsOrWhenAllAreDown) {
  World unlimited(2);
  unlimited.capture.is_spill_full = true;
  unlimited.speeds[1] = 0;
  unlimited.run(1000);
  EXPECT_EQ(unlimited.splits, 0);

  World all_down(2);
  all_down.capture.split_threshold_s = 1;
  all_down.speeds = {0, 0};
  all_down.run(1000);
  EXPECT_EQ(all_down.splits, 0);
}

}  // namespace
}  // namespace streams::split
