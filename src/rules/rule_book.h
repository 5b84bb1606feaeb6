// Rules: which changes a process takes.
//
// A change passes if no negative rule matches it and some positive rule does. There may be thousands of rules, so a
// RuleBook finds those for a table once, and most changes are then decided without looking at a name or a value.
// evaluator.h runs conditions and transformations for the rest.
//
// After a crash a capture decodes the same WAL again, and must produce the same LCRs. So each of its rules has the
// range of WAL to which it applies, and a transaction is judged by the rules in force at its first change.
#pragma once

#include <map>
#include <optional>

#include "rules/transformation.h"

namespace streams::rules {

enum class RuleKind : std::uint8_t { Dml, Ddl };

struct Rule {
  bool applies_at(Scn scn) const { return valid_from <= scn && scn < valid_until; }
  bool transforms() const { return !steps.empty() || !transform_function.empty(); }

  std::string name;
  bool is_negative = false;
  // An empty name matches every table of the schema, and an empty schema every table.
  format::TableName table;
  bool includes_tagged = false;
  // Empty for any.
  std::string source_database;
  // Only a capture's rules are limited in time.
  Scn valid_from = kNoScn;
  Scn valid_until = kEndlessScn;
  // None for both.
  std::optional<RuleKind> kind = RuleKind::Dml;
  std::int32_t id = 0;

  // SQL, or empty. Its parameters are the LCR, or for a subset rule the listed columns.
  std::string condition{};
  std::optional<format::Command> subset_operation{};
  std::vector<std::string> condition_columns{};
  std::vector<std::string> condition_types{};
  // In the order in which they are taken.
  std::vector<Step> steps{};
  std::string transform_function{};
  // The role that runs the condition, the steps and the transform function.
  std::uint32_t user = 0;
  // At a capture, transactions that began before here get the rule's functions as they are now.
  Scn fixed_at = kNoScn;
};

// What can be said of a change without looking at its values.
enum class Decision : std::uint8_t { Discard, Pass, Evaluate };

// The rules that bear on one table, so that no name is compared for a row. Throughout, `at` is the position of the
// transaction's first change.
class TableRules {
 public:
  Decision decide(bool is_tagged, Scn at = kNoScn) const;
  // Whether a change passes, or may if its conditions agree.
  bool passes(bool is_tagged, Scn at = kNoScn) const { return decide(is_tagged, at) != Decision::Discard; }
  // Whether every change passes as it is.
  bool passes_all() const { return decide(false) == Decision::Pass && decide(true) == Decision::Pass; }

  // The first rule in force that satisfies the test. Negative rules come first. The positive ones follow in the order
  // of their claim to a change: those that transform, then the narrowest, then the oldest.
  template <typename Test>
  const Rule* find(bool is_tagged, Scn at, Test&& test) const {
    for (const Rule* rule : rules_) {
      if (rule->applies_at(at) && (!is_tagged || rule->includes_tagged) && test(*rule)) return rule;
    }
    return nullptr;
  }

  // The first rule that matches, positive or negative, leaving subset rules aside.
  template <typename IsTrue>
  const Rule* first_match(bool is_tagged, Scn at, IsTrue&& is_true) const {
    return find(is_tagged, at,
                [&](const Rule& rule) { return !rule.subset_operation && (rule.condition.empty() || is_true(rule)); });
  }

  // For DDL: whether the rows of its table are transformed.
  bool has_transformed_rows(Scn at) const;

  // The start of the newest unbroken stretch of WAL in which untagged changes pass.
  Scn passing_since() const;

 private:
  friend class RuleBook;
  std::vector<const Rule*> rules_;
  std::vector<const Rule*> row_transformers_;
};

class RuleBook {
 public:
  RuleBook() = default;
  explicit RuleBook(std::vector<Rule> rules);

  // A rule may name any table of the lineage. The result is valid while this book is.
  TableRules for_table(std::span<const format::TableName> lineage, std::string_view source_database,
                       RuleKind kind = RuleKind::Dml) const;

  // Whether every change passes as it is, whatever its table.
  bool passes_everything() const;

  // Whether any rule has a condition or a function.
  bool has_code() const;

  // Whether any rule can choose a tagged change.
  bool may_take_tagged() const;

  // Whether any rule began or ended after `from`, up to `to`.
  bool changes_between(Scn from, Scn to) const;

 private:
  std::multimap<format::TableName, Rule> rules_;
  std::vector<Scn> change_points_;
};

}  // namespace streams::rules
