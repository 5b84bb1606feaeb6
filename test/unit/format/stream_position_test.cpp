#include "format/stream_position.h"

#include "support.h"

namespace streams::format {
namespace {

using Fit = StreamPosition::Fit;

BatchHeader whole(std::uint64_t follows, std::uint64_t end) { return {.follows = Scn{follows}, .end_scn = Scn{end}}; }

BatchHeader part(std::uint32_t number, bool is_continued = true, std::uint64_t end = 20) {
  return {.is_continued = is_continued, .follows = Scn{10}, .end_scn = Scn{end}, .part = number};
}

bool is_gap(StreamPosition& position, const BatchHeader& header) {
  return failure_of([&] { position.advance(header); }).sqlstate == sqlstate::kGap;
}

TEST(StreamPosition, DropsWhatItHasAndTakesWhatOverlaps) {
  StreamPosition position(Scn{10});
  EXPECT_EQ(position.advance(whole(5, 10)), Fit::Duplicate);
  EXPECT_EQ(position.advance(whole(10, 20)), Fit::Next);
  EXPECT_EQ(position.advance(part(3)), Fit::Duplicate);
  EXPECT_EQ(position.advance(whole(15, 30)), Fit::Next);
  EXPECT_EQ(position.boundary(), Scn{30});
}

TEST(StreamPosition, MissingBatchIsAGap) {
  StreamPosition position(Scn{10});
  EXPECT_EQ(failure_of([&] { position.advance(whole(11, 20)); }).message,
            "gap in the stream: the next batch follows SCN 0/B, but changes have arrived only up to 0/A");
  EXPECT_EQ(position.boundary(), Scn{10});
}

TEST(StreamPosition, BoundaryMovesOnlyWithTheLastPart) {
  StreamPosition position(Scn{10});
  for (const std::uint32_t number : {0, 1}) {
    EXPECT_EQ(position.advance(part(number)), Fit::Next);
    EXPECT_TRUE(position.is_inside_transaction());
    EXPECT_EQ(position.boundary(), Scn{10});
  }
  EXPECT_EQ(position.advance(part(2, false)), Fit::Next);
  EXPECT_FALSE(position.is_inside_transaction());
  EXPECT_EQ(position.boundary(), Scn{20});
}

TEST(StreamPosition, PartOutOfOrderIsAGapAndChangesNothing) {
  StreamPosition position(Scn{10});
  EXPECT_TRUE(is_gap(position, part(1)));
  position.advance(part(0));
  position.advance(part(1));
  EXPECT_TRUE(is_gap(position, part(1)));
  EXPECT_TRUE(is_gap(position, part(3)));
  EXPECT_TRUE(is_gap(position, part(2, true, 21)));
  EXPECT_EQ(position.advance(part(2)), Fit::Next);
}

TEST(StreamPosition, FreshStartDiscardsTheOpenTransaction) {
  StreamPosition position(Scn{10});
  position.advance(part(0));
  EXPECT_EQ(position.advance(whole(5, 10)), Fit::Duplicate);
  EXPECT_EQ(position.advance(part(0)), Fit::Restart);
  EXPECT_EQ(position.advance(whole(10, 15)), Fit::Restart);
  EXPECT_TRUE(is_gap(position, part(1)));
}

}  // namespace
}  // namespace streams::format
