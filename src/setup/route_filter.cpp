#include "pg/server.h"

#include "setup/route_filter.h"

#include "pg/function.h"
#include "pg/wal.h"
#include "rules/load_rules.h"

namespace streams::instantiate {

RuleStage::RuleStage(std::int32_t process_id, std::string source_database, Scn at)
    : book_(rules::load_rules(process_id)), source_database_(std::move(source_database)), at_(at) {}

const core::TableRules& RuleStage::rules_of(const core::Table& table) {
  if (const auto known = tables_.find(table.id()); known != tables_.end()) return known->second;
  return tables_[table.id()] = rules::rules_for(book_, table, source_database_);
}

std::span<core::Change* const> RuleStage::pass(core::Change& change, const core::Transaction& transaction) {
  return evaluator_.pass(rules_of(*change.table), change, {source_database_, transaction}, at_);
}

int RouteFilter::add(core::Change& change) {
  int count = 0;
  for (core::Change* captured : capture_.pass(change, transaction_)) {
    for (const core::Change* sent : propagation_.pass(*captured, transaction_)) {
      packer_.add(*sent);
      ++count;
    }
  }
  propagation_.let_go();
  capture_.let_go();
  return count;
}

// name_after_rules(process_id, source_database, schema_name, object_name) -> (schema_name, object_name, is_discarded,
// ...)
STREAMS_FUNCTION(name_after_rules) {
  const auto text = [&](int index) { return std::string(pg::text_argument(fcinfo, index)); };
  RuleStage stage(PG_GETARG_INT32(0), text(1), Scn{raw(pg::wal_end())});
  core::TableDefinition definition;
  definition.lineage = {{text(2), text(3)}};
  definition.encoding = GetDatabaseEncodingName();
  const auto table = core::Table::create(std::move(definition));
  const core::Decision decision = stage.decision_on(*table);
  const core::TableName& name = (decision == core::Decision::Evaluate ? stage.shape_of(*table) : *table).lineage[0];
  return pg::record_result(
      fcinfo, {name.schema, name.name, decision == core::Decision::Discard, decision == core::Decision::Evaluate});
}

}  // namespace streams::instantiate
