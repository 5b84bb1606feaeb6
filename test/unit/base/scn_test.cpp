#include "base/scn.h"

#include "support.h"

namespace streams {
namespace {

using format::failure_of;

TEST(Scn, TextIsThatOfPgLsn) {
  EXPECT_EQ(cat(kNoScn), "0/0");
  EXPECT_EQ(cat(Scn{0x16'0000'0B37}), "16/B37");
  EXPECT_EQ(cat(kEndlessScn), "FFFFFFFF/FFFFFFFF");
  EXPECT_EQ(parse_scn("16/00000b37"), Scn{0x16'0000'0B37});
}

TEST(Scn, EveryBitSurvivesText) {
  for (unsigned bit = 0; bit < 64; ++bit) {
    const Scn scn{std::uint64_t{1} << bit};
    EXPECT_EQ(parse_scn(cat(scn)), scn);
  }
}

TEST(Scn, OtherTextIsRefused) {
  for (const char* text :
       {"", "1", "1/", "/1", "1/2/3", " 1/2", "1/2 ", "-1/2", "1/-2", "0x1/2", "1/G", "100000000/0", "0/100000000"}) {
    const Failure failure = failure_of([&] { parse_scn(text); });
    EXPECT_EQ(failure.sqlstate, sqlstate::kInvalidParameter);
    EXPECT_EQ(failure.message, cat("\"", text, "\" is not an SCN"));
  }
}

}  // namespace
}  // namespace streams
