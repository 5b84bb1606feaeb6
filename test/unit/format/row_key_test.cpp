#include "format/row_key.h"

#include "support.h"

namespace streams::format {
namespace {

Value text(std::string_view bytes) { return Value::present(bytes); }

class RowKeyOfTwoColumns : public testing::Test {
 protected:
  auto hash(OwnedChange change) const { return key_.hash(change.borrow()); }
  auto prefix(OwnedChange change) const {
    change.table = table_.get();
    return key_.sort_prefix(change.borrow());
  }

  static OwnedChange insert(std::string_view a, std::string_view b) { return {.new_row = {text(a), kNull, text(b)}}; }

 private:
  RowKey key_{{0, 2}};
  std::shared_ptr<const Table> table_ = make_table("t", 3);
};

TEST_F(RowKeyOfTwoColumns, IsTheSameForEveryChangeToOneRow) {
  const std::uint64_t row = hash(insert("a", "b"))->before;
  for (const OwnedChange& change :
       std::vector<OwnedChange>{{.command = Command::Update, .new_row = {text("a"), text("other"), text("b")}},
                                {.command = Command::Update,
                                .old_row = {text("a"), kNotSent, text("b")},
                                .new_row = {kUnchanged, kNull, text("b")}},
                                {.command = Command::Delete, .old_row = {text("a"), kNotSent, text("b")}}}) {
    EXPECT_EQ(hash(change)->before, row);
    EXPECT_EQ(hash(change)->after, row);
  }
  EXPECT_NE(hash(insert("b", "a"))->before, row);
}

TEST_F(RowKeyOfTwoColumns, NamesBothRowsOfAnUpdateThatMovesOne) {
  const OwnedChange move{.command = Command::Update,
                         .old_row = {text("a"), kNotSent, text("b")},
                         .new_row = {text("a"), kNull, text("c")}};
  EXPECT_EQ(hash(move)->before, hash(insert("a", "b"))->before);
  EXPECT_EQ(hash(move)->after, hash(insert("a", "c"))->before);
  EXPECT_FALSE(prefix(move));
}

TEST_F(RowKeyOfTwoColumns, NamesNoRowWithoutAllItsValues) {
  EXPECT_FALSE(hash({.command = Command::Truncate}));
  EXPECT_FALSE(hash({.command = Command::Delete, .old_row = {text("a"), kNotSent, kNotSent}}));
  EXPECT_FALSE(RowKey().hash(insert("a", "b").borrow()));
}

TEST_F(RowKeyOfTwoColumns, SortsByItsFirstEightBytes) {
  EXPECT_EQ(prefix(insert("\x01\xff", "\x03")), 0x01FF030000000000U);
  EXPECT_EQ(prefix(insert("1234567", "8x")), prefix(insert("12345678y", "")));
}

}  // namespace
}  // namespace streams::format
