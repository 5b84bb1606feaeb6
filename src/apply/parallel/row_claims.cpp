#include "pg/server.h"

#include "apply/parallel/row_claims.h"

#include "apply/parallel/group_order.h"

namespace streams::apply {
namespace {

using format::Command;

}  // namespace

bool RowClaims::has_only_rows(const Section& section) {
  return std::ranges::all_of(section.changes, [](const format::Change& change) {
    return change.command == Command::Insert || change.command == Command::Update || change.command == Command::Delete;
  });
}

RowClaims::RowClaims(Applier& applier, const ApplyContext& context, std::span<const Applier::Step> steps) {
  std::unordered_map<std::uint32_t, Keying> keyings;
  footprint_.claims.reserve(steps.size());
  for (const Applier::Step& step : steps) {
    if (step.change == nullptr) continue;
    if (applier.handler_of(step) != nullptr) throw GivenUp{"a change has a handler"};
    const auto [entry, is_new] = keyings.try_emplace(step.change->table->id());
    if (is_new) entry->second = keying_of(applier.target_of(*step.change, step.names), context);
    footprint_.claims.push_back(claim_of(*step.change, entry->second));
  }
}

RowClaims::Keying RowClaims::keying_of(const Target& target, const ApplyContext& context) {
  if (target.may_observe()) throw GivenUp{"a change runs code that may read any row"};
  const TablePlan& plan = target.plan();
  Keying keying;
  Footprint::Table table{plan.root_id, 0, target.row_ties() == RowTies::Any};
  if (!plan.is_key_whole_row && !context.allows_duplicate_rows) {
    keying.key = plan.key;
    table.key_shape = plan.key_shape;
  }
  keying.claims_whole_table = plan.numbers_rows;
  // Foreign keys are triggers that do not fire here. A partition may have its own.
  has_unkeyed_dependencies_ |= !plan.has_independent_rows || plan.has_any_trigger || target.is_partitioned();

  const auto [entry, is_new] = table_indexes_.try_emplace(plan.root_id, footprint_.tables.size());
  keying.table = entry->second;
  if (is_new) footprint_.tables.push_back(table);
  keying.claims_whole_table |= footprint_.tables[keying.table].key_shape != table.key_shape;
  footprint_.tables[keying.table].keeps_order |= table.keeps_order;
  return keying;
}

Claim RowClaims::claim_of(const format::Change& change, const Keying& keying) {
  using Kind = Claim::Kind;
  const Claim whole_table{Kind::Table, keying.table};
  if (keying.claims_whole_table || (change.old_row.empty() && change.new_row.empty())) return whole_table;
  if (const auto row = keying.key.hash(change)) return {Kind::Rows, keying.table, row->before, row->after};
  const bool is_append = keying.key.columns().empty() && change.command == Command::Insert;
  return is_append ? Claim{Kind::Append, keying.table} : whole_table;
}

}  // namespace streams::apply
