#include "pg/server.h"

#include "parallel/survey.h"

#include "parallel/turn.h"

namespace streams::parallel {
namespace {

using apply::TablePlan;
using core::Command;

std::uint64_t mix(std::uint64_t hash, std::string_view bytes) {
  return std::rotl(hash, 23) * 31 + std::hash<std::string_view>{}(bytes);
}

// Not so for numeric, where 1.0 equals 1.00, or for citext.
bool equals_bytewise(const FormData_pg_attribute& attribute) {
  constexpr auto kTypes = std::to_array<Oid>({BOOLOID, INT2OID, INT4OID, INT8OID, OIDOID, UUIDOID, DATEOID,
                                              TIMESTAMPOID, TIMESTAMPTZOID, BYTEAOID, TEXTOID, VARCHAROID});
  return std::ranges::count(kTypes, getBaseType(attribute.atttypid)) > 0 &&
         (!OidIsValid(attribute.attcollation) || get_collation_isdeterministic(attribute.attcollation));
}

bool is_kept_by_key(Relation table, Relation index, const TablePlan& plan) {
  const FormData_pg_index& definition = *index->rd_index;
  if (definition.indisexclusion || !definition.indimmediate) return false;
  for (int i = 0; definition.indisunique && i < std::ssize(plan.columns); ++i) {
    if (!plan.columns[i].is_key) continue;
    const AttrNumber* numbers = definition.indkey.values;
    const auto place = std::find(numbers, numbers + definition.indnkeyatts, i + 1) - numbers;
    if (place == definition.indnkeyatts) return false;
    if (index->rd_indcollation[place] != TupleDescAttr(RelationGetDescr(table), i)->attcollation) return false;
  }
  return true;
}

// Whether two rows whose keys differ in their bytes can never be in each other's way. Plain server calls.
bool are_rows_independent(Relation table, const TablePlan& plan) {
  const bool has_key = std::ranges::any_of(plan.columns, &TablePlan::Column::is_key);
  for (int i = 0; i < std::ssize(plan.columns); ++i) {
    const TablePlan::Column& column = plan.columns[i];
    if (!column.is_key) continue;
    if (!column.reader.is_lossless() || !equals_bytewise(*TupleDescAttr(RelationGetDescr(table), i))) return false;
  }
  const List* indexes = RelationGetIndexList(table);
  bool is_independent = true;
  for (int i = 0; i < list_length(indexes) && is_independent; ++i) {
    Relation index = index_open(list_nth_oid(indexes, i), RowExclusiveLock);
    is_independent = is_kept_by_key(table, index, plan) && (has_key || !index->rd_index->indisunique);
    index_close(index, NoLock);
  }
  return is_independent;
}

// Such a column numbers the rows in the order of their arrival.
bool draws_from_sequence(const TablePlan& plan) {
  return std::ranges::any_of(plan.columns, [](const TablePlan::Column& column) {
    return contain_volatile_functions(reinterpret_cast<Node*>(column.default_value));
  });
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
  core::Footprint::Table table{plan.table_id, mix(0, source.encoding), false};
  for (int i = 0; !plan.is_key_whole_row && !context.allows_duplicate_rows && i < std::ssize(plan.columns); ++i) {
    if (!plan.columns[i].is_key) continue;
    const core::Column& column = source.columns[keying.columns.emplace_back(plan.columns[i].source)];
    table.key_shape = mix(mix(table.key_shape, column.name), column.type.name) + (column.is_binary ? 1 : 0);
  }
  pg::call([&] {
    Relation relation = table_open(plan.table_id, NoLock);
    table.keeps_order = !are_rows_independent(relation, plan);
    // Foreign keys are triggers that do not fire here.
    has_hidden_ties_ |= table.keeps_order || relation->rd_rel->relhastriggers;
    table_close(relation, NoLock);
    keying.is_one_row = draws_from_sequence(plan);
  });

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
