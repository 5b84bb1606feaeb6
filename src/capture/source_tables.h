#pragma once

#include "capture/row_encoder.h"
#include "core/rule_book.h"

namespace streams::capture {

struct SourceTable {
  // Null for what is never captured.
  std::shared_ptr<const core::Table> description;
  core::TableRules rules;
  std::unique_ptr<RowEncoder> encoder;
  // The table and those that it is a partition of.
  std::vector<Oid> lineage;
  bool is_valid = false;
};

// What the capture knows of each table, as of the change being decoded. A process has only one.
class SourceTables {
 public:
  explicit SourceTables(std::string source_database);
  SourceTables(const SourceTables&) = delete;
  SourceTables& operator=(const SourceTables&) = delete;
  ~SourceTables();

  void set_rules(core::RuleBook rules);
  const core::RuleBook& rules() const { return rules_; }
  core::TableRules rules_for(const core::TableDefinition& table) const;

  // Valid until the next call of tidy().
  SourceTable& find(Relation table);

  // Forgets invalidated tables once there are many, since dropped ones are among them.
  void tidy();

 private:
  static void on_table_change(Datum argument, Oid table);
  void invalidate(Oid table);
  void describe(Relation table, SourceTable& entry) const;

  std::string source_database_;
  core::RuleBook rules_;
  std::unordered_map<Oid, SourceTable> tables_;
  std::unordered_set<Oid> ancestors_;
  std::size_t invalidations_ = 0;
};

}  // namespace streams::capture
