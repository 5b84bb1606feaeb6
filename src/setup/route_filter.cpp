#include "pg/server.h"

#include "setup/route_filter.h"

#include "pg/function.h"
#include "pg/wal.h"
#include "rules/load_rules.h"

namespace streams::setup {

RuleStage::RuleStage(std::int32_t process_id, std::string source_database, Scn at)
    : book_(rules::load_rules(process_id)), source_database_(std::move(source_database)), at_(at) {}

const rules::TableRules& RuleStage::rules_of(const format::Table& table) {
  if (const auto known = tables_.find(table.id()); known != tables_.end()) return known->second;
  return tables_[table.id()] = rules::rules_for(book_, table, source_database_);
}

std::span<format::Change* const> RuleStage::pass(format::Change& change, const format::Transaction& transaction) {
  return evaluator_.pass(rules_of(*change.table), change, {source_database_, transaction}, at_);
}

int RouteFilter::add(format::Change& change) {
  int count = 0;
  for (format::Change* captured : capture_.pass(change, transaction_)) {
    for (const format::Change* sent : propagation_.pass(*captured, transaction_)) {
      if (digest_ != nullptr && !digest_->take(*sent)) continue;
      packer_.add(*sent);
      ++count;
    }
  }
  propagation_.release();
  capture_.release();
  return count;
}

// name_after_rules(process_id, source_database, schema_name, object_name) -> (schema_name, object_name, is_discarded,
// ...)
STREAMS_FUNCTION(name_after_rules) {
  const auto text = [&](int index) { return std::string(pg::text_argument(fcinfo, index)); };
  RuleStage stage(PG_GETARG_INT32(0), text(1), Scn{raw(pg::wal_end())});
  format::TableDefinition definition;
  definition.lineage = {{text(2), text(3)}};
  definition.encoding = GetDatabaseEncodingName();
  const auto table = format::Table::create(std::move(definition));
  const rules::Decision decision = stage.decision_on(*table);
  const format::TableName& name = (decision == rules::Decision::Evaluate ? stage.shape_of(*table) : *table).lineage[0];
  return pg::record_result(
      fcinfo, {name.schema, name.name, decision == rules::Decision::Discard, decision == rules::Decision::Evaluate});
}

}  // namespace streams::setup
