#include "base/failure.h"

#include <gtest/gtest.h>

namespace streams {
namespace {

TEST(Failure, DescriptionHasOnlyThePartsThatAreSet) {
  Failure failure(sqlstate::kNoDataFound, "no data found");
  EXPECT_EQ(failure.describe(), "no data found");
  failure.activity = "UPDATE on table hr.emp";
  failure.detail = "Key (id)=(1).";
  failure.hint = "Insert the row.";
  EXPECT_EQ(failure.describe(), "UPDATE on table hr.emp: no data found\nDETAIL: Key (id)=(1).\nHINT: Insert the row.");
  EXPECT_STREQ(failure.what(), "no data found");
}

TEST(Failure, PassesOnlyIfARetryCanHelp) {
  for (const char* state : {"08006", "40001", "40P01", "53100", "53200", "55006", "55P03", "57P01", "58030"}) {
    EXPECT_TRUE(Failure(state, "").is_passing()) << state;
  }
  for (const char* state : {"", "0A000", "22023", "23505", "42501", "55000", "58P01", "P0002", "XX000"}) {
    EXPECT_FALSE(Failure(state, "").is_passing()) << state;
  }
}

TEST(Failure, GapsAndDamageLastAndSayWhatToDo) {
  for (const Failure& failure : {gap("the cause"), damaged_batch("the cause")}) {
    EXPECT_FALSE(failure.is_passing());
    EXPECT_TRUE(failure.message.ends_with(": the cause"));
    EXPECT_FALSE(failure.hint.empty());
  }
}

}  // namespace
}  // namespace streams
