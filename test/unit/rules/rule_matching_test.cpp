// Rules with conditions, subsets and transformations, against models that try everything for every change.
#include <algorithm>

#include "rules/subset.h"
#include "support.h"

namespace streams::rules {
namespace {

using namespace format;

const std::vector<TableName> kLineage{{"b", "y"}, {"a", "x"}};
constexpr std::size_t kRowKinds = 4;

// A condition is the list of the rows, each a digit, that meet it.
std::string random_condition(Random& random) {
  std::string rows = "?";
  for (std::size_t row = 0; row < kRowKinds; ++row) rows += random.one_in(2) ? cat(row) : "";
  return rows;
}

bool meets(const Rule& rule, std::size_t row) { return rule.condition.find(cat(row)) != std::string::npos; }

std::vector<Rule> random_matching_rules(Random& random) {
  const std::vector<TableName> names{{}, {"a", ""}, {"c", ""}, {"a", "x"}, {"a", "y"}, {"b", "y"}};
  std::vector<Rule> rules(random.below(7));
  for (int id = 0; Rule & rule : rules) {
    rule.id = ++id;
    rule.is_negative = random.one_in(4);
    rule.table = names[random.below(names.size())];
    rule.includes_tagged = random.one_in(2);
    if (random.one_in(3)) rule.kind = random.one_in(2) ? std::optional(RuleKind::Ddl) : std::nullopt;
    if (random.one_in(2)) rule.condition = random_condition(random);
    if (random.one_in(4) && rule.kind != RuleKind::Ddl) rule.transform_function = "f";
  }
  return rules;
}

// The id of the rule that takes the change, or zero.
int naive_chooser(const std::vector<Rule>& rules, RuleKind kind, bool is_tagged, std::size_t row) {
  int best = 0;
  int best_claim = -1;
  for (const Rule& rule : rules) {
    const bool is_named = std::ranges::any_of(kLineage, [&](const TableName& table) {
      return (rule.table.schema.empty() || rule.table.schema == table.schema) &&
             (rule.table.name.empty() || rule.table.name == table.name);
    });
    if (!is_named || (rule.kind && rule.kind != kind) || (is_tagged && !rule.includes_tagged)) continue;
    if (!rule.condition.empty() && !meets(rule, row)) continue;
    if (rule.is_negative) return 0;
    const int claim =
        (rule.transforms() ? 4 : 0) + (rule.table.name.empty() ? 0 : 2) + (rule.table.schema.empty() ? 0 : 1);
    if (claim > best_claim) best = rule.id;
    best_claim = std::max(claim, best_claim);
  }
  return best;
}

void compare(const std::vector<Rule>& rules, RuleKind kind, bool is_tagged, std::size_t row) {
  const RuleBook book(rules);
  const TableRules found = book.for_table(kLineage, "", kind);
  const int expected = naive_chooser(rules, kind, is_tagged, row);
  const Rule* match = found.first_match(is_tagged, kNoScn, [&](const Rule& rule) { return meets(rule, row); });
  ASSERT_EQ(match != nullptr && !match->is_negative ? match->id : 0, expected);
  const Decision decision = found.decide(is_tagged);
  ASSERT_TRUE(decision != Decision::Discard || expected == 0);
  ASSERT_TRUE(decision != Decision::Pass || (expected != 0 && !rules[expected - 1].transforms()));
  ASSERT_TRUE(decision == Decision::Pass || !book.passes_everything());
  const auto is_plain = [](const Rule& rule) { return rule.condition.empty() && !rule.transforms(); };
  ASSERT_TRUE(decision != Decision::Evaluate || !std::ranges::all_of(rules, is_plain));
}

TEST(RuleMatching, AgreesWithTryingEveryRule) {
  for (unsigned seed = 0; seed < 3000 && !HasFailure(); ++seed) {
    SCOPED_TRACE(cat("seed ", seed));
    Random random(seed);
    const auto rules = random_matching_rules(random);
    for (std::size_t row = 0; row < kRowKinds; ++row) {
      compare(rules, random.one_in(4) ? RuleKind::Ddl : RuleKind::Dml, random.one_in(3), row);
    }
  }
}

TEST(RuleMatching, MigrationKeepsTheUnionOfTheSubsets) {
  for (unsigned seed = 0; seed < 300 && !HasFailure(); ++seed) {
    SCOPED_TRACE(cat("seed ", seed));
    Random random(seed);
    std::vector<Rule> rules;
    for (std::size_t left = 1 + random.below(3); left > 0; --left) {
      Rule rule;
      rule.condition = random_condition(random);
      for (const Command operation : {Command::Insert, Command::Update, Command::Delete}) {
        rule.subset_operation = operation;
        rules.push_back(rule);
      }
    }
    const RuleBook book(rules);
    const TableRules found = book.for_table(kLineage, "");
    // One row's life, at the source and at the destination.
    std::optional<std::size_t> source;
    std::optional<std::size_t> copy;
    for (int step = 0; step < 40; ++step) {
      const Command command = !source ? Command::Insert : random.one_in(4) ? Command::Delete : Command::Update;
      const std::size_t next = random.below(kRowKinds);
      migrate(
          found, command, false, kNoScn,
          [&](const Rule& rule, Row row) { return meets(rule, row == Row::Old ? source.value() : next); },
          [&](const Rule&, Command result) {
            ASSERT_EQ(copy, result == Command::Insert ? std::nullopt : source);
            copy = result == Command::Delete ? std::nullopt : std::optional(next);
          });
      source = command == Command::Delete ? std::nullopt : std::optional(next);
      const bool is_wanted = source && std::ranges::any_of(rules, [&](const Rule& rule) { return meets(rule, next); });
      ASSERT_EQ(copy, is_wanted ? source : std::nullopt);
    }
  }
}

Step column_step(Step::Kind kind, std::vector<std::string> columns) {
  return {.kind = kind, .table = {"public", "t"}, .columns = std::move(columns)};
}

TEST(Reshaping, PartOfAKeyIsNoKey) {
  TableDefinition table = *make_table("t", 3);
  table.columns[1].is_key = true;
  const Reshaping reshaping(table, {column_step(Step::Kind::DeleteColumn, {"c0"})}, Command::Update);
  EXPECT_TRUE(std::ranges::none_of(reshaping.definition().columns, &Column::is_key));
}

TEST(Reshaping, KeyDeletedFromNewValuesStillFindsTheRow) {
  const auto table = make_table("t", 2);
  Step step = column_step(Step::Kind::DeleteColumn, {"c0"});
  step.changes_old = false;
  EXPECT_EQ(Reshaping(*table, {step}, Command::Insert).definition().columns.size(), 1);

  const Reshaping reshaping(*table, {step}, Command::Update);
  std::vector<Value> row{Value::present("key"), Value::present("value")};
  Change change{.command = Command::Update, .new_row = row};
  std::vector<Value> values;
  reshaping.apply(change, values, "", "");
  EXPECT_EQ(values, (std::vector{kNotSent, row[0], row[1], kNotSent}));
  EXPECT_EQ(change.old_row.size(), 2);
}

TEST(Reshaping, RefusesTwoColumnsOfOneName) {
  const Failure failure = failure_of([] {
    const Reshaping reshaping(*make_table("t", 2), {column_step(Step::Kind::RenameColumn, {"c0", "c1"})},
                              Command::Insert);
  });
  EXPECT_EQ(failure.sqlstate, "42701");
}

}  // namespace
}  // namespace streams::rules
