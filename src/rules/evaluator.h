// What a process's rules make of a change: conditions, row migration, declarative steps and a function, in that order.
#pragma once

#include "lcr/from_sql.h"
#include "rules/rule_code.h"

namespace streams::rules {

// It keeps what it has compiled by the rules' addresses, so it must forget before their RuleBook goes. Throughout, `at`
// is the position of the transaction's first change, which matters only at a capture.
class Evaluator {
 public:
  // What the change becomes: nothing, itself, or others that borrow from it. The list is valid until the next call, the
  // changes until let_go(). It needs a transaction if the rules' decision is Evaluate. A Failure names the rule.
  std::span<core::Change* const> pass(const core::TableRules& rules, core::Change& change, const lcr::Origin& origin,
                                      Scn at = core::kNoScn);

  // The table as the declarative steps of the first rule that could choose an insert leave it.
  const core::Table& shape_of(const core::TableRules& rules, const core::Table& table, Scn at = core::kNoScn);

  void let_go();
  void forget();
  // Forgets if the descriptions that it has made have piled up.
  void tidy();

  // The rule that the last Failure came from.
  const core::Rule* failed_rule() const { return failed_rule_; }

 private:
  struct Made {
    core::Change change;
    std::vector<core::Value> values;
    std::string clock_seconds;
    std::string clock;
  };
  struct Shape {
    std::optional<core::Reshaping> reshaping;
    std::shared_ptr<const core::Table> table;
  };

  template <typename Work>
  auto blaming(const core::Rule& rule, Work&& work);
  RuleCode& code_of(const core::Rule& rule) { return code_.try_emplace(&rule, rule).first->second; }
  const Shape& shape_by(const core::Rule& rule, const core::Table& table, core::Command command);
  Made& make(const core::Change& like);
  void evaluate(const core::TableRules& rules, core::Change& change, const lcr::Origin& origin, Scn at);
  bool is_true(const core::Rule& rule, const core::Change& change, const lcr::Origin& origin, Scn at);
  void evaluate_truncate(const core::TableRules& rules, core::Change& change, const lcr::Origin& origin, Scn at);
  core::Change& migrated(const core::Change& update, core::Command command);
  core::Change& reshaped(const core::Rule& rule, const core::Change& change);
  void transform(const core::Rule& rule, core::Change& change, const lcr::Origin& origin, Scn at);

  pg::Arena scratch_;
  std::unordered_map<const core::Rule*, RuleCode> code_;
  std::map<std::tuple<const core::Rule*, std::uint32_t, bool>, Shape> shapes_;
  lcr::SqlReader reader_;
  std::vector<core::Change*> results_;
  // The first `made_count_` are in use. The others keep their memory.
  std::deque<Made> made_;
  std::size_t made_count_ = 0;
  std::vector<std::unique_ptr<lcr::OwnedChange>> returned_;
  const core::Rule* failed_rule_ = nullptr;
};

}  // namespace streams::rules
