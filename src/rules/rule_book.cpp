#include "rules/rule_book.h"

#include <algorithm>
#include <tuple>

namespace streams::rules {

Decision TableRules::decide(bool is_tagged, Scn at) const {
  bool is_in_doubt = false;
  bool may_be_chosen = false;
  const Rule* certain = find(is_tagged, at, [&](const Rule& rule) {
    if (rule.condition.empty()) return true;
    is_in_doubt |= rule.is_negative || (rule.transforms() && !rule.subset_operation);
    may_be_chosen |= !rule.is_negative;
    return false;
  });
  if (certain == nullptr) return may_be_chosen ? Decision::Evaluate : Decision::Discard;
  if (certain->is_negative) return Decision::Discard;
  return is_in_doubt || certain->transforms() || has_transformed_rows(at) ? Decision::Evaluate : Decision::Pass;
}

bool TableRules::has_transformed_rows(Scn at) const {
  return std::ranges::any_of(row_transformers_, [&](const Rule* rule) { return rule->applies_at(at); });
}

Scn TableRules::passing_since() const {
  std::vector<Scn> points{kNoScn};
  for (const Rule* rule : rules_) {
    points.push_back(rule->valid_from);
    if (rule->valid_until != kEndlessScn) points.push_back(rule->valid_until);
  }
  std::ranges::sort(points);
  Scn since = kNoScn;
  bool was_passing = false;
  for (const Scn point : points) {
    const bool is_passing = passes(false, point);
    if (is_passing && !was_passing) since = point;
    was_passing = is_passing;
  }
  return since;
}

RuleBook::RuleBook(std::vector<Rule> rules) {
  for (Rule& rule : rules) {
    change_points_.push_back(rule.valid_from);
    change_points_.push_back(rule.valid_until);
    format::TableName table = rule.table;
    rules_.emplace(std::move(table), std::move(rule));
  }
  std::ranges::sort(change_points_);
}

TableRules RuleBook::for_table(std::span<const format::TableName> lineage, std::string_view source_database,
                               RuleKind kind) const {
  TableRules found;
  const auto collect = [&](const format::TableName& name) {
    for (auto [entry, end] = rules_.equal_range(name); entry != end; ++entry) {
      const Rule& rule = entry->second;
      if (!rule.source_database.empty() && rule.source_database != source_database) continue;
      if (rule.kind.value_or(kind) == kind) found.rules_.push_back(&rule);
      if (kind == RuleKind::Ddl && rule.transforms() && !rule.is_negative) found.row_transformers_.push_back(&rule);
    }
  };
  for (const format::TableName& name : lineage) {
    collect(name);
    collect({name.schema, ""});
  }
  collect({});
  std::ranges::sort(found.rules_, {}, [](const Rule* rule) {
    return std::tuple(!rule->is_negative, !rule->transforms(), rule->table.name.empty(), rule->table.schema.empty(),
                      rule->id, rule);
  });
  found.rules_.erase(std::unique(found.rules_.begin(), found.rules_.end()), found.rules_.end());
  return found;
}

bool RuleBook::passes_everything() const {
  const auto interferes = [](const auto& entry) { return entry.second.is_negative || entry.second.transforms(); };
  return std::ranges::none_of(rules_, interferes) && for_table({}, "").passes_all() &&
         for_table({}, "", RuleKind::Ddl).passes_all();
}

bool RuleBook::has_code() const {
  return std::ranges::any_of(rules_, [](const auto& entry) {
    return !entry.second.condition.empty() || !entry.second.transform_function.empty();
  });
}

bool RuleBook::may_take_tagged() const {
  return std::ranges::any_of(
      rules_, [](const auto& entry) { return entry.second.includes_tagged && !entry.second.is_negative; });
}

bool RuleBook::changes_between(Scn from, Scn to) const {
  const auto next = std::ranges::upper_bound(change_points_, from);
  return next != change_points_.end() && *next <= to;
}

}  // namespace streams::rules
