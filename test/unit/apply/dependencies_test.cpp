#include "apply/parallel/dependencies.h"

#include <algorithm>
#include <map>
#include <memory>
#include <random>

#include <gtest/gtest.h>

namespace streams::apply {
namespace {

Claim row(std::uint64_t key) { return {Claim::Kind::Rows, 0, key, key}; }

Footprint on_one_table(std::vector<Claim> claims, bool keeps_order = false, std::uint64_t key_shape = 0) {
  return {{{7, key_shape, keeps_order}}, std::move(claims)};
}

TEST(LastWriters, OnlySharedRowsWait) {
  const auto last_writers = std::make_unique<LastWriters>();
  EXPECT_EQ(last_writers->enter(1, 0, on_one_table({row(1)})).awaited, 0U);
  EXPECT_EQ(last_writers->enter(2, 0, on_one_table({row(2)})).awaited, 0U);
  const Dependencies third = last_writers->enter(3, 0, on_one_table({row(3), row(1), row(4)}));
  EXPECT_EQ(third.awaited, 1U);
  EXPECT_EQ(third.is_late, std::vector({false, true, false}));
  EXPECT_EQ(last_writers->enter(4, 2, on_one_table({row(2)})).awaited, 0U);
  EXPECT_EQ(last_writers->enter(5, 2, on_one_table({row(5), row(3), row(6)}, true)).is_late,
            std::vector({false, true, true}));
  EXPECT_EQ(last_writers->enter(6, 2, on_one_table({row(9)}, false, 1)).awaited, 5U);
}

bool may_meet(const Claim& a, const Claim& b) {
  if (a.table != b.table) return false;
  if (a.kind == Claim::Kind::Table || b.kind == Claim::Kind::Table) return true;
  if (a.kind == Claim::Kind::Append || b.kind == Claim::Kind::Append) return false;
  return a.old_key == b.old_key || a.old_key == b.new_key || a.new_key == b.old_key || a.new_key == b.new_key;
}

Footprint random_footprint(std::mt19937& chance) {
  Footprint footprint{{{1, 0, false}, {2, 0, true}, {3, 0, false}}, {}};
  for (int i = 0; i < 8; ++i) {
    Claim claim{Claim::Kind::Rows, static_cast<std::uint32_t>(chance() % 3), chance() % 20};
    claim.new_key = chance() % 3 == 0 ? chance() % 20 : claim.old_key;
    if (claim.table == 2) claim.kind = Claim::Kind::Append;
    if (chance() % 50 == 0) claim.kind = Claim::Kind::Table;
    footprint.claims.push_back(claim);
  }
  return footprint;
}

// Long enough for the cells' group numbers to wrap around.
TEST(LastWriters, NoChangePassesOneThatMayTouchItsRow) {
  std::mt19937 chance(1);  // NOLINT(cert-msc32-c, cert-msc51-cpp)
  const auto last_writers = std::make_unique<LastWriters>();
  std::map<GroupNumber, Footprint> open;
  for (GroupNumber group = 1; group < 70000; ++group) {
    while (!open.empty() && (open.size() > 4 || chance() % 3 == 0)) open.erase(open.begin());
    const Footprint footprint = random_footprint(chance);
    const Dependencies found = last_writers->enter(group, group - open.size() - 1, footprint);
    for (std::size_t i = 0; i < footprint.claims.size(); ++i) {
      const auto meets = [&](const Claim& other) { return may_meet(footprint.claims[i], other); };
      for (const auto& [number, earlier] : open) {
        ASSERT_TRUE((found.is_late[i] && found.awaited >= number) || std::ranges::none_of(earlier.claims, meets));
      }
      for (std::size_t before = 0; before < i; ++before) {
        ASSERT_FALSE(found.is_late[before] && !found.is_late[i] && meets(footprint.claims[before]));
      }
    }
    open.emplace(group, footprint);
  }
}

}  // namespace
}  // namespace streams::apply
