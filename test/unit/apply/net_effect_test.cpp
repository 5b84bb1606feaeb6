#include "apply/transaction/net_effect.h"

#include <deque>
#include <map>
#include <utility>

#include "support.h"

namespace streams::apply {
namespace {

using namespace format;

Value text(std::string_view bytes) { return Value::present(bytes); }

// By target and key.
using Rows = std::map<std::pair<std::uint32_t, std::string_view>, std::vector<Value>>;

// Returns false on a conflict.
bool apply_to(Rows& rows, std::uint32_t target, const Change& change) {
  if (is_truncate(change.command)) {
    std::erase_if(rows, [&](const auto& row) { return row.first.first == target; });
    return true;
  }
  std::vector<Value> row(change.table->columns.size());
  if (change.command != Command::Insert) {
    const auto found = rows.extract({target, change.key_value(0).bytes()});
    if (found.empty()) return false;
    row = found.mapped();
  }
  if (change.command == Command::Delete) return true;
  for (std::size_t i = 0; i < row.size(); ++i) {
    if (change.new_row[i].is_known()) row[i] = change.new_row[i];
  }
  return rows.emplace(std::pair(target, row[0].bytes()), row).second;
}

// It may conflict, and is then not used.
OwnedChange random_change(Random& random, const Table& table, const std::vector<Value>& keys) {
  if (random.one_in(300)) return {Command::Truncate, &table};
  const auto key = [&] { return keys[random.below(keys.size())]; };
  const auto value = [&] { return random.one_in(6) ? kNull : text(random.bytes(4)); };
  if (random.one_in(4)) return {.command = Command::Insert, .table = &table, .new_row = {key(), value(), value()}};
  if (random.one_in(10)) return {.command = Command::Delete, .table = &table, .old_row = {key(), kNotSent, kNotSent}};
  OwnedChange update{Command::Update, &table};
  update.new_row = {key(), value(), random.one_in(2) ? kUnchanged : value()};
  if (random.one_in(50)) update.old_row = {key(), kNotSent, kNotSent};
  return update;
}

TEST(NetEffect, MergesWholeRowsOnlyWhereOneFollowsTheOther) {
  TableDefinition definition = *make_table("t", 2);
  definition.logs_whole_rows = true;
  const auto table = Table::create(definition);
  const auto update = [&](std::string_view before, std::string_view after) {
    return std::array{text("k"), text(before), text("k"), text(after)};
  };
  std::array rows{update("1", "2"), update("2", "3"), update("7", "8")};
  std::vector<Change> changes;
  for (auto& row : rows)
    changes.push_back({Command::Update, table.get(), kNoScn, {}, std::span(row).first(2), std::span(row).last(2)});
  NetEffect effect;
  const RowKey key({0});
  EXPECT_FALSE(effect.absorb(changes[0], key, 1));
  EXPECT_TRUE(effect.absorb(changes[1], key, 1));
  EXPECT_FALSE(effect.absorb(changes[2], key, 1));
  EXPECT_TRUE(rows[0] == update("1", "3"));
}

TEST(NetEffect, LeavesWhatRowByRowWould) {
  const auto table = make_table("t", 3);
  std::size_t merged_count = 0;
  for (unsigned seed = 0; seed < 100; ++seed) {
    SCOPED_TRACE(cat("seed ", seed));
    Random random(seed);
    std::vector<Value> keys(1 + random.below(60));
    for (Value& key : keys) key = text(random.bytes(8));

    constexpr std::size_t kSteps = 600;
    std::vector<OwnedChange> owned(kSteps);
    std::vector<Change> changes(kSteps);
    std::vector<std::pair<std::uint32_t, const Change*>> kept;
    NetEffect effect;
    Rows expected;
    for (std::size_t i = 0; i < kSteps; ++i) {
      const auto target = static_cast<std::uint32_t>(random.below(2));
      owned[i] = random_change(random, *table, keys);
      changes[i] = owned[i].borrow();
      Rows tried = expected;
      if (!apply_to(tried, target, changes[i])) continue;
      expected = std::move(tried);
      if (effect.absorb(changes[i], RowKey({0}), target)) {
        ++merged_count;
      } else {
        kept.emplace_back(target, &changes[i]);
      }
    }
    Rows actual;
    for (const auto& [target, change] : kept) ASSERT_TRUE(apply_to(actual, target, *change));
    ASSERT_TRUE(actual == expected);
  }
  EXPECT_GT(merged_count, 10'000U);
}

class NetEffectOfUpdates : public testing::Test {
 protected:
  bool offer(Command command, std::vector<Value> row, std::uint32_t target = 1) {
    OwnedChange& owned = owned_.emplace_back(OwnedChange{command, table_.get()});
    (command == Command::Delete ? owned.old_row : owned.new_row) = std::move(row);
    return effect_.absorb(changes_.emplace_back(owned.borrow()), RowKey({0}), target);
  }
  bool update(std::uint32_t target = 1) { return offer(Command::Update, {text("k"), text("v")}, target); }

  std::shared_ptr<const Table> table_ = make_table("t", 2);
  std::deque<OwnedChange> owned_;
  std::deque<Change> changes_;
  NetEffect effect_;
};

TEST_F(NetEffectOfUpdates, EveryHotRowIsWrittenOnce) {
  std::vector<std::string> keys;
  for (int i = 0; i < 1000; ++i) keys.push_back(cat(i));
  for (const std::string& key : keys) ASSERT_FALSE(offer(Command::Insert, {text(key), text("old")}));
  for (const std::string& key : keys) ASSERT_TRUE(offer(Command::Update, {text(key), text("new")}));
  EXPECT_EQ(changes_[0].command, Command::Insert);
  EXPECT_EQ(changes_[0].new_row[1].bytes(), "new");
}

TEST_F(NetEffectOfUpdates, NullThatMayBeRefusedIsNotHidden) {
  offer(Command::Insert, {text("k"), kNull});
  EXPECT_FALSE(update());
  EXPECT_TRUE(update());
}

TEST_F(NetEffectOfUpdates, UpdateOfADeletedRowStillConflicts) {
  update();
  EXPECT_FALSE(offer(Command::Delete, {text("k"), kNotSent}));
  EXPECT_FALSE(update());
}

TEST_F(NetEffectOfUpdates, BarriersEndRuns) {
  update(1);
  update(2);
  effect_.barrier(1);
  EXPECT_FALSE(update(1));
  EXPECT_TRUE(update(2));
  effect_.barrier();
  EXPECT_FALSE(update(1));
  EXPECT_FALSE(update(2));
}

TEST_F(NetEffectOfUpdates, NewDescriptionEndsRuns) {
  update();
  const auto before = std::exchange(table_, make_table("t", 2));
  EXPECT_FALSE(update());
}

TEST_F(NetEffectOfUpdates, KeysWithOneHashStayApart) {
  offer(Command::Insert, {kNull, text("v")});
  EXPECT_FALSE(offer(Command::Update, {text(""), text("v")}));
  const RowKey key({0});
  EXPECT_EQ(key.hash(changes_[0])->before, key.hash(changes_[1])->before);
}

}  // namespace
}  // namespace streams::apply
