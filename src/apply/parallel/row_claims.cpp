#include "pg/server.h"

#include "apply/parallel/row_claims.h"

#include "apply/parallel/group_order.h"

namespace streams::parallel {
namespace {

using apply::TablePlan;
using core::Command;

std::uint64_t mix(std::uint64_t hash, std::string_view bytes) {
  return std::rotl(hash, 23) * 31 + std::hash<std::string_view>{}(bytes);
}

}  // namespace

bool Survey::has_only_rows(const apply::Section& section) {
  return std::ranges::all_of(section.changes, [](const core::Change& change) {
    return change.command == Command::Insert || change.command == Command::Update || change.command == Command::Delete;
  });
}

Survey::Survey(apply::Applier& applier, const apply::ApplyContext& context,
               std::span<const apply::Applier::Step> steps) {
  std::unordered_map<std::uint32_t, Keying> keyings;
  footprint_.claims.reserve(steps.size());
  for (const apply::Applier::Step& step : steps) {
    if (step.change == nullptr) continue;
    if (applier.handler_of(step) != nullptr) throw GivenUp{"a change has a handler"};
    const core::Table& source = *step.change->table;
    const auto [entry, is_new] = keyings.try_emplace(source.id());
    if (is_new) entry->second = keying_of(source, applier.target_of(*step.change, step.names), context);
    footprint_.claims.push_back(claim_of(*step.change, entry->second));
  }
}

Survey::Keying Survey::keying_of(const core::Table& source, const apply::Target& target,
                                 const apply::ApplyContext& context) {
  if (target.may_observe()) throw GivenUp{"a change runs code that may read any row"};
  const TablePlan& plan = target.plan();
  Keying keying;
  core::Footprint::Table table{plan.table_id, mix(0, source.encoding), !plan.has_independent_rows};
  for (int i = 0; !plan.is_key_whole_row && !context.allows_duplicate_rows && i < std::ssize(plan.columns); ++i) {
    if (!plan.columns[i].is_key) continue;
    const core::Column& column = source.columns[keying.columns.emplace_back(plan.columns[i].source)];
    table.key_shape = mix(mix(table.key_shape, column.name), column.type.name) + (column.is_binary ? 1 : 0);
  }
  keying.is_one_row = plan.numbers_rows;
  // Foreign keys are triggers that do not fire here.
  has_hidden_ties_ |= table.keeps_order || plan.has_any_trigger;

  const auto [entry, is_new] = table_indexes_.try_emplace(plan.table_id, footprint_.tables.size());
  keying.table = entry->second;
  if (is_new) footprint_.tables.push_back(table);
  keying.is_one_row |= footprint_.tables[keying.table].key_shape != table.key_shape;
  footprint_.tables[keying.table].keeps_order |= table.keeps_order;
  return keying;
}

core::Claim Survey::claim_of(const core::Change& change, const Keying& keying) {
  using Kind = core::Claim::Kind;
  const core::Claim whole_table{Kind::Table, keying.table};
  if (keying.is_one_row || (change.old_row.empty() && change.new_row.empty())) return whole_table;
  if (keying.columns.empty()) {
    return change.command == Command::Insert ? core::Claim{Kind::Append, keying.table} : whole_table;
  }
  const bool may_move = !change.old_row.empty() && !change.new_row.empty();
  core::Claim claim{Kind::Rows, keying.table};
  for (const int column : keying.columns) {
    const core::Value& before = change.key_value(column);
    if (!before.is_known()) return whole_table;
    claim.old_key = mix(claim.old_key, before.bytes());
    if (!may_move) continue;
    claim.new_key = mix(claim.new_key, (change.new_row[column].is_known() ? change.new_row[column] : before).bytes());
  }
  if (!may_move) claim.new_key = claim.old_key;
  return claim;
}

}  // namespace streams::parallel
