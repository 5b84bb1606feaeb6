#pragma once

#include "format/batch_decoder.h"
#include "format/batch_writer.h"
#include "rules/evaluator.h"

namespace streams::propagation {

// Applies a propagation's rules to one lane's batches. One that passes whole is not decoded.
class BatchFilter {
 public:
  BatchFilter(std::string source_database, format::BatchWriter& writer)
      : source_database_(std::move(source_database)), writer_(writer) {}

  // Between transactions only.
  void set_rules(std::shared_ptr<const rules::RuleBook> rules);

  // Needs the batch's bytes and header, and may take the bytes.
  void pass(format::Batch& batch);

 private:
  const rules::TableRules& rules_of(const format::Table& table);
  bool passes_whole(const format::Batch& batch);
  void write(format::Change& change, const format::Transaction& transaction);

  std::string source_database_;
  format::BatchWriter& writer_;
  std::shared_ptr<const rules::RuleBook> rules_;
  bool passes_everything_ = false;
  rules::Evaluator evaluator_;
  format::BatchDecoder decoder_;
  std::unordered_map<std::uint32_t, rules::TableRules> table_rules_;
};

}  // namespace streams::propagation
