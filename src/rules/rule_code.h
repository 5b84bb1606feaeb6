// Running a rule's condition and its transformation function.
#pragma once

#include "rules/subset.h"
#include "rules/expression.h"

namespace streams::rules {

// A value that is present or NULL. A new one that was left unchanged is the old one. Throws if it was not logged.
const format::Value& known_value(const format::Change& change, Row row, std::size_t column);

// One rule's code, compiled on first use and again when the catalog has changed. It runs as the rule's user, and
// allocates in the current memory context. `at` is the position of the transaction's first change.
class RuleCode {
 public:
  using LcrMaker = std::function<Datum(lcr::Rows)>;

  explicit RuleCode(const Rule& rule) : rule_(rule) {}

  bool is_true(const LcrMaker& make_lcr, Scn at);
  // Whether the condition looks at a row. Call is_true() first.
  bool tests_values() const { return condition_ && (condition_->rows().old_values || condition_->rows().new_values); }
  bool contains(const format::Change& change, Row row, Scn at);
  void transform(Datum lcr, Scn at, const std::function<void(Datum)>& on_result);

 private:
  template <typename Body>
  void run(Scn at, Body&& body);
  const std::vector<std::size_t>& subset_columns(const format::Table& table);

  const Rule& rule_;
  std::optional<Expression> condition_;
  std::optional<Expression> function_;
  // Where each table has the columns of a subset's condition.
  std::unordered_map<std::uint32_t, std::vector<std::size_t>> subset_columns_;
};

}  // namespace streams::rules
