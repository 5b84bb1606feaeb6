#include "core/rule_book.h"

#include <algorithm>

namespace streams::core {

bool TableRules::passes(bool is_tagged, Scn at) const {
  bool is_chosen = false;
  for (const Rule* rule : rules_) {
    if (!rule->holds_at(at) || (is_tagged && !rule->includes_tagged)) continue;
    if (rule->is_negative) return false;
    is_chosen = true;
  }
  return is_chosen;
}

bool TableRules::passes_none_ever() const {
  return std::ranges::all_of(rules_, [](const Rule* rule) { return rule->is_negative; });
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
    TableName table = rule.table;
    rules_.emplace(std::move(table), std::move(rule));
  }
  std::ranges::sort(change_points_);
}

TableRules RuleBook::for_table(std::span<const TableName> lineage, std::string_view source_database) const {
  TableRules found;
  const auto collect = [&](const TableName& name) {
    for (auto [entry, end] = rules_.equal_range(name); entry != end; ++entry) {
      const Rule& rule = entry->second;
      if (rule.source_database.empty() || rule.source_database == source_database) found.rules_.push_back(&rule);
    }
  };
  for (const TableName& name : lineage) {
    collect(name);
    collect({name.schema, ""});
  }
  collect({});
  return found;
}

bool RuleBook::passes_everything() const {
  const auto is_negative = [](const auto& entry) { return entry.second.is_negative; };
  return std::ranges::none_of(rules_, is_negative) && for_table({}, "").passes_all();
}

bool RuleBook::may_take_tagged() const {
  return std::ranges::any_of(
      rules_, [](const auto& entry) { return entry.second.includes_tagged && !entry.second.is_negative; });
}

bool RuleBook::changes_between(Scn from, Scn to) const {
  const auto next = std::ranges::upper_bound(change_points_, from);
  return next != change_points_.end() && *next <= to;
}

}  // namespace streams::core
