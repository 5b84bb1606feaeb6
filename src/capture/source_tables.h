#pragma once

#include "capture/read_rights.h"
#include "capture/row_encoder.h"
#include "rules/evaluator.h"
#include "runtime/worker.h"

namespace streams::capture {

struct SourceTable {
  // Null for what is never captured.
  std::shared_ptr<const format::Table> description;
  rules::TableRules rules;
  std::unique_ptr<RowEncoder> encoder;
  // The table and those that it is a partition of.
  std::vector<Oid> lineage;
  // The capture's user may read its changes before here.
  Scn readable_until = kNoScn;
  // Set for a table of streams_catalog.
  std::string own_name;
  // Where its rows are stored, once a change has shown that.
  std::uint64_t storage = 0;
  bool is_valid = false;
};

// What the capture knows of each table, as of the change being decoded. A process has only one.
class SourceTables {
 public:
  explicit SourceTables(std::string source_database);
  SourceTables(const SourceTables&) = delete;
  SourceTables& operator=(const SourceTables&) = delete;
  ~SourceTables();

  // Reads the capture's rules and its user's rights. Outside decoding only.
  void load(const runtime::Worker& worker);
  // Whether any rule that the capture has had can choose a tagged change.
  bool may_take_tagged() const { return may_take_tagged_; }
  const rules::RuleBook& rules() const { return rules_; }
  rules::TableRules rules_for(const format::TableDefinition& table) const;
  rules::Evaluator& evaluator() { return evaluator_; }
  const std::string& source_database() const { return source_database_; }

  // Valid until the next call of tidy().
  SourceTable& find(Relation table);
  // The same for the table of a row change, which names it by its storage: see pg::storage_of.
  SourceTable& find(Relation table, std::uint64_t storage);
  // Without the catalog. Null if no change of the table has been seen since it was last invalidated.
  SourceTable* known_table_in(std::uint64_t storage);

  // Throws unless the capture's user may read a change of the table.
  void check_readable(SourceTable& table, Scn scn) const {
    if (scn >= table.readable_until) table.readable_until = rights_.check(table.lineage, scn);
  }

  // Forgets invalidated tables once there are many, since dropped ones are among them.
  void prune();

 private:
  static void on_table_change(Datum argument, Oid table);
  void invalidate(Oid table);
  void describe(Relation table, SourceTable& entry) const;

  std::string source_database_;
  rules::RuleBook rules_;
  rules::Evaluator evaluator_;
  bool may_take_tagged_ = true;
  ReadRights rights_;
  std::unordered_map<Oid, SourceTable> tables_;
  std::unordered_map<std::uint64_t, SourceTable*> by_storage_;
  std::unordered_set<Oid> ancestors_;
  std::size_t invalidations_ = 0;
};

}  // namespace streams::capture
