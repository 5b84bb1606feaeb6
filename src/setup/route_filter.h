#pragma once

#include "format/batch_pack.h"
#include "rules/evaluator.h"
#include "setup/queries.h"
#include "setup/row_digest.h"

namespace streams::setup {

using Route = queries::Route;

// One process's rules, as they treat an untagged insert.
class RuleStage {
 public:
  // `at` is the position that picks a capture's rules.
  RuleStage(std::int32_t process_id, std::string source_database, Scn at);

  std::span<format::Change* const> pass(format::Change& change, const format::Transaction& transaction);
  void release() { evaluator_.release(); }

  rules::Decision decision_on(const format::Table& table) { return rules_of(table).decide(false, at_); }
  const format::Table& shape_of(const format::Table& table) { return evaluator_.shape_of(rules_of(table), table, at_); }

 private:
  const rules::TableRules& rules_of(const format::Table& table);

  rules::RuleBook book_;
  std::string source_database_;
  Scn at_;
  std::map<std::uint32_t, rules::TableRules> tables_;
  rules::Evaluator evaluator_;
};

// Makes of copied rows what the capture and the propagation would make of their inserts. Needs a transaction.
class RouteFilter {
 public:
  RouteFilter(const Route& route, const format::Transaction& transaction, format::BatchPacker& packer,
              SourceDigest* digest = nullptr)
      : transaction_(transaction),
        packer_(packer),
        digest_(digest),
        capture_(route.capture_id, route.source_database, transaction.commit_scn),
        propagation_(route.propagation_id, route.source_database, kNoScn) {}

  // Returns how many rows it has packed.
  int add(format::Change& change);

 private:
  format::Transaction transaction_;
  format::BatchPacker& packer_;
  SourceDigest* digest_;
  RuleStage capture_;
  RuleStage propagation_;
};

}  // namespace streams::setup
