#include "rules/rule_book.h"

#include <algorithm>

#include "support.h"

namespace streams::rules {
namespace {

using namespace format;

using Lineage = std::vector<TableName>;

// No random rule begins or ends after this.
constexpr std::uint64_t kLastScn = 12;

const std::vector<Lineage> kLineages{
    {{"a", "x"}}, {{"a", "y"}}, {{"b", "x"}}, {{"b", "y"}, {"a", "x"}}, {{"other", "other"}}};

std::vector<Rule> random_rules(Random& random) {
  const Lineage names{{}, {"a", ""}, {"b", ""}, {"a", "x"}, {"a", "y"}, {"b", "y"}};
  std::vector<Rule> rules(random.below(6));
  for (Rule& rule : rules) {
    rule.is_negative = random.one_in(3);
    rule.table = names[random.below(names.size())];
    rule.includes_tagged = random.one_in(2);
    if (random.one_in(4)) rule.source_database = "EAST";
    if (random.one_in(2)) rule.valid_from = Scn{random.below(kLastScn / 2)};
    if (random.one_in(2)) rule.valid_until = Scn{raw(rule.valid_from) + 1 + random.below(kLastScn / 2)};
  }
  return rules;
}

bool naive_passes(const std::vector<Rule>& rules, const Lineage& lineage, std::string_view source, bool is_tagged,
                  std::uint64_t at) {
  bool is_chosen = false;
  bool is_excluded = false;
  for (const Rule& rule : rules) {
    for (const TableName& table : lineage) {
      if (!rule.table.schema.empty() && rule.table.schema != table.schema) continue;
      if (!rule.table.name.empty() && rule.table.name != table.name) continue;
      if (!rule.source_database.empty() && rule.source_database != source) continue;
      if (at < raw(rule.valid_from) || at >= raw(rule.valid_until) || (is_tagged && !rule.includes_tagged)) continue;
      (rule.is_negative ? is_excluded : is_chosen) = true;
    }
  }
  return is_chosen && !is_excluded;
}

void compare_table(const std::vector<Rule>& rules, const RuleBook& book, const Lineage& lineage, const char* source) {
  const TableRules found = book.for_table(lineage, source);
  const auto passes = [&](bool is_tagged, std::uint64_t at) {
    return naive_passes(rules, lineage, source, is_tagged, at);
  };
  std::uint64_t since = 0;
  for (std::uint64_t at = 0; at <= kLastScn; ++at) {
    for (const bool is_tagged : {false, true}) {
      ASSERT_EQ(found.passes(is_tagged, Scn{at}), passes(is_tagged, at)) << lineage[0].name << " at " << at;
    }
    if (at > 0 && passes(false, at) && !passes(false, at - 1)) since = at;
  }
  ASSERT_EQ(found.passing_since(), Scn{since});
  ASSERT_EQ(found.passes_all(), passes(false, 0) && passes(true, 0));
  ASSERT_TRUE(found.passes_all() || !book.passes_everything());
}

TEST(RuleBook, AgreesWithTryingEveryRule) {
  for (unsigned seed = 0; seed < 1000 && !HasFailure(); ++seed) {
    SCOPED_TRACE(cat("seed ", seed));
    Random random(seed);
    const auto rules = random_rules(random);
    const RuleBook book(rules);
    for (const Lineage& lineage : kLineages) {
      for (const char* source : {"EAST", "WEST"}) compare_table(rules, book, lineage, source);
    }
    const Scn from{random.below(kLastScn)};
    const Scn to{raw(from) + random.below(4)};
    EXPECT_EQ(book.changes_between(from, to), std::ranges::any_of(rules, [&](const Rule& rule) {
                return (from < rule.valid_from && rule.valid_from <= to) ||
                       (from < rule.valid_until && rule.valid_until <= to);
              }));
  }
}

// The model allows a shortcut to say no, so these pin where it must say yes.
TEST(RuleBook, ShortcutsApplyToThePlainCases) {
  Rule global;
  global.includes_tagged = true;
  EXPECT_FALSE(RuleBook({global}).passes_everything()) << "a DML rule passes no DDL";
  global.kind.reset();
  EXPECT_TRUE(RuleBook({global}).passes_everything());

  Rule negative;
  negative.is_negative = true;
  EXPECT_FALSE(RuleBook({negative}).for_table(kLineages[0], "EAST").passes(false));
  EXPECT_FALSE(RuleBook().for_table(kLineages[0], "EAST").passes(false));
}

}  // namespace
}  // namespace streams::rules
