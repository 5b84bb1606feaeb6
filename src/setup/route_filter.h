#pragma once

#include "format/batch_pack.h"
#include "rules/evaluator.h"

namespace streams::instantiate {

// The processes whose rules a copy's rows pass at the source, and on whose behalf they are read.
struct Route {
  std::int32_t capture_id = 0;
  std::int32_t propagation_id = 0;
  std::string source_database;
  Oid owner = InvalidOid;
};

// One process's rules, as they treat an untagged insert.
class RuleStage {
 public:
  // `at` is the position that picks a capture's rules.
  RuleStage(std::int32_t process_id, std::string source_database, Scn at);

  std::span<core::Change* const> pass(core::Change& change, const core::Transaction& transaction);
  void let_go() { evaluator_.let_go(); }

  core::Decision decision_on(const core::Table& table) { return rules_of(table).decide(false, at_); }
  const core::Table& shape_of(const core::Table& table) { return evaluator_.shape_of(rules_of(table), table, at_); }

 private:
  const core::TableRules& rules_of(const core::Table& table);

  core::RuleBook book_;
  std::string source_database_;
  Scn at_;
  std::map<std::uint32_t, core::TableRules> tables_;
  rules::Evaluator evaluator_;
};

// Makes of copied rows what the capture and the propagation would make of their inserts. Needs a transaction.
class RouteFilter {
 public:
  RouteFilter(const Route& route, const core::Transaction& transaction, core::BatchPacker& packer)
      : transaction_(transaction),
        packer_(packer),
        capture_(route.capture_id, route.source_database, transaction.commit_scn),
        propagation_(route.propagation_id, route.source_database, core::kNoScn) {}

  // Returns how many rows it has packed.
  int add(core::Change& change);

 private:
  core::Transaction transaction_;
  core::BatchPacker& packer_;
  RuleStage capture_;
  RuleStage propagation_;
};

}  // namespace streams::instantiate
