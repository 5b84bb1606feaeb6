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
  // changes until release(). It needs a transaction if the rules' decision is Evaluate. A Failure names the rule.
  std::span<format::Change* const> pass(const TableRules& rules, format::Change& change, const lcr::Origin& origin,
                                        Scn at = kNoScn);

  // The table as the declarative steps of the first rule that could choose an insert leave it.
  const format::Table& shape_of(const TableRules& rules, const format::Table& table, Scn at = kNoScn);

  void release();
  void forget();
  // Forgets if the descriptions that it has made have piled up.
  void prune();

  // The rule that the last Failure came from.
  const Rule* failed_rule() const { return failed_rule_; }

 private:
  struct Made {
    format::Change change;
    std::vector<format::Value> values;
    std::string clock_seconds;
    std::string clock;
  };
  struct Shape {
    std::optional<Reshaping> reshaping;
    std::shared_ptr<const format::Table> table;
  };

  template <typename Work>
  auto blaming(const Rule& rule, Work&& work);
  RuleCode& code_of(const Rule& rule) { return code_.try_emplace(&rule, rule).first->second; }
  const Shape& shape_by(const Rule& rule, const format::Table& table, format::Command command);
  Made& make(const format::Change& like);
  void evaluate(const TableRules& rules, format::Change& change, const lcr::Origin& origin, Scn at);
  bool is_true(const Rule& rule, const format::Change& change, const lcr::Origin& origin, Scn at);
  void evaluate_truncate(const TableRules& rules, format::Change& change, const lcr::Origin& origin, Scn at);
  format::Change& migrated(const format::Change& update, format::Command command);
  format::Change& reshaped(const Rule& rule, const format::Change& change);
  void transform(const Rule& rule, format::Change& change, const lcr::Origin& origin, Scn at);

  pg::Arena scratch_;
  std::unordered_map<const Rule*, RuleCode> code_;
  std::map<std::tuple<const Rule*, std::uint32_t, bool>, Shape> shapes_;
  lcr::SqlReader reader_;
  std::vector<format::Change*> results_;
  // The first `made_count_` are in use. The others keep their memory.
  std::deque<Made> made_;
  std::size_t made_count_ = 0;
  std::vector<std::unique_ptr<lcr::OwnedChange>> returned_;
  const Rule* failed_rule_ = nullptr;
};

}  // namespace streams::rules
