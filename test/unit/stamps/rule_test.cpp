// Three members make random histories. A fourth then takes each history's changes in every order.
#include "stamps/rule.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <map>
#include <numeric>
#include <random>
#include <vector>

namespace streams::stamps {
namespace {

struct ModelChange {
  bool is_delete = false;
  int text = 0;
  CounterChange<int> counter;
};

// One key at one member.
struct ModelKey {
  void apply(const ModelChange& change) {
    const bool does_win = wins(change.counter.stamp, stamp);
    Counted<int> counted{does_win ? std::nullopt : row, does_win ? row : std::nullopt};
    if (!change.is_delete) counted = count(change.counter, does_win, row, [&](Life life) { return take_aside(life); });
    if (counted.put_aside) aside[counted.put_aside->life] = *counted.put_aside;
    row = counted.in_row;
    if (!does_win) return;
    stamp = change.counter.stamp;
    text = change.text;
  }

  std::optional<Tally<int>> take_aside(Life life) {
    auto taken = aside.extract(life);
    return taken ? std::optional(taken.mapped()) : std::nullopt;
  }

  auto contents() const { return row ? std::optional(std::tuple(stamp, text, row->life, row->total)) : std::nullopt; }

  std::optional<Stamp> stamp;
  int text = 0;
  std::optional<Tally<int>> row;
  std::map<Life, Tally<int>> aside;
};

class ModelHistory {
 public:
  explicit ModelHistory(unsigned seed) : random_(seed) {
    if (draw(2) == 0) start = {kUnstamped, 0, Tally<int>{life_before_counter(kUnstamped), 100}, {}};
    members_.fill(start);
    for (int& skew : skews_) skew = 10 * draw(3);
    while (changes.size() < 6) {
      const int member = draw(3);
      draw(2) == 0 ? deliver_one(member) : write(member);
    }
  }

  // What each member has once the rest has arrived.
  std::array<ModelKey, 3> finish() {
    for (int member = 0; member < 3; ++member) {
      while (!inboxes_.at(member).empty()) deliver_one(member);
    }
    return members_;
  }

  ModelKey start;
  std::vector<ModelChange> changes;

 private:
  int draw(int count) { return static_cast<int>(random_() % count); }

  void deliver_one(int member) {
    std::vector<ModelChange>& inbox = inboxes_.at(member);
    if (inbox.empty()) return;
    const auto next = inbox.begin() + draw(static_cast<int>(inbox.size()));
    members_.at(member).apply(*next);
    inbox.erase(next);
  }

  void write(int member) {
    ModelKey& here = members_.at(member);
    const Stamp now = kUnstamped + stamp_at(++time_ + skews_.at(member), member);
    ModelChange change{here.row && draw(3) == 0, time_, {now, stamp_after(here.stamp.value_or(0), now), {}, {}}};
    if (here.row) change.counter = {here.row->life, change.counter.stamp, here.row->total, {}};
    if (change.counter.before || draw(4) > 0) change.counter.after = draw(1000);
    here.apply(change);
    ASSERT_EQ(here.row ? here.row->total : change.counter.after, change.counter.after);
    changes.push_back(change);
    for (int other = 0; other < 3; ++other) {
      if (other != member) inboxes_.at(other).push_back(change);
    }
  }

  std::mt19937 random_;
  int time_ = 0;
  std::array<int, 3> skews_{};
  std::array<ModelKey, 3> members_;
  std::array<std::vector<ModelChange>, 3> inboxes_;
};

// The greatest stamp's values, and the sum of the differences of its life.
auto expected_of(const ModelHistory& history) {
  const ModelChange& last =
      *std::ranges::max_element(history.changes, {}, [](const auto& each) { return each.counter.stamp; });
  const Life life = last.counter.own_life();
  std::optional<int> total = life < 0 ? std::optional(100) : std::nullopt;
  for (const ModelChange& change : history.changes) {
    if (change.is_delete || change.counter.life != life || !change.counter.after) continue;
    total = total.value_or(0) + *change.counter.after - change.counter.before.value_or(0);
  }
  return last.is_delete ? std::nullopt
                        : std::optional(std::tuple(std::optional(last.counter.stamp), last.text, life, total));
}

TEST(StampRule, EveryOrderOfDeliveryGivesTheLatestWriteAndTheSum) {
  for (unsigned seed = 1; seed <= 150; ++seed) {
    ModelHistory history(seed);
    const auto expected = expected_of(history);
    for (const ModelKey& member : history.finish()) ASSERT_EQ(member.contents(), expected) << "seed " << seed;
    std::vector<std::size_t> order(history.changes.size());
    std::iota(order.begin(), order.end(), 0);
    do {
      ModelKey fourth = history.start;
      for (const std::size_t next : order) fourth.apply(history.changes[next]);
      ASSERT_TRUE(fourth.contents() == expected) << "seed " << seed;
    } while (std::ranges::next_permutation(order).found);
  }
}

TEST(StampRule, AWriteIsAboveWhatItReplacesAndKeepsItsWriter) {
  EXPECT_EQ(stamp_after(stamp_at(5, 9), stamp_at(7, 3)), stamp_at(7, 3));
  EXPECT_EQ(stamp_after(stamp_at(7, 9), stamp_at(7, 3)), stamp_at(8, 3));
  EXPECT_EQ(stamp_after(stamp_at(90, 1), stamp_at(7, 3)), stamp_at(91, 3));
}

TEST(StampRule, AChangeFromBeforeTheCounterBeginsALifeWithItsValue) {
  const ModelChange old{false, 1, {std::nullopt, 10, 3, 50}};
  const ModelChange counted{false, 2, {life_before_counter(10), 20, 50, 57}};
  for (const auto& order : {std::array{old, counted}, std::array{counted, old}}) {
    ModelKey key;
    for (const ModelChange& change : order) key.apply(change);
    EXPECT_EQ(key.row.value().total, 57);
  }
}

}  // namespace
}  // namespace streams::stamps
