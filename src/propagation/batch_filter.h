#pragma once

#include "format/batch_decoder.h"
#include "format/batch_writer.h"
#include "rules/evaluator.h"

namespace streams::propagation {

// Applies a propagation's rules to one lane's batches. One that passes whole is not decoded.
class BatchFilter {
 public:
  BatchFilter(std::string source_database, core::BatchWriter& writer)
      : source_database_(std::move(source_database)), writer_(writer) {}

  // Between transactions only.
  void set_rules(std::shared_ptr<const core::RuleBook> rules);

  // Needs the batch's bytes and header, and may take the bytes.
  void pass(core::Batch& batch);

 private:
  const core::TableRules& rules_of(const core::Table& table);
  bool passes_whole(const core::Batch& batch);
  void write(core::Change& change, const core::Transaction& transaction);

  std::string source_database_;
  core::BatchWriter& writer_;
  std::shared_ptr<const core::RuleBook> rules_;
  bool passes_everything_ = false;
  rules::Evaluator evaluator_;
  core::BatchDecoder decoder_;
  std::unordered_map<std::uint32_t, core::TableRules> table_rules_;
};

}  // namespace streams::propagation
