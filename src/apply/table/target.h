#pragma once

#include "apply/conflict/conflict.h"
#include "apply/table/router.h"
#include "apply/mapping/shown_row.h"
#include "apply/table/source_partition.h"
#include "apply/settings/write_policy.h"

namespace streams::apply {

// Applies one source table's row changes to its table here, for one local transaction.
class Target {
 public:
  Target(OpenTables& tables, const core::Table& source, std::span<const core::TableName> names,
         const WritePolicy& policy);
  void close() { router_.close(); }

  const TablePlan& plan() const { return plan_; }

  // Whether a change may run code that reads other rows.
  bool may_observe() const {
    return policy_.is_observed || table_.has_triggers() || plan_.reads_rows || router_.is_partitioned();
  }

  // apply() does this too.
  void check_rights(core::Command command);

  // Allocates in the current memory context, which the caller resets afterwards.
  void apply(const core::Change& change, const core::Transaction& transaction, Pace pace);

 private:
  template <typename Body>
  void run_value_code(Body&& body) const;
  void insert(const core::Change& change, Pace pace);
  void check_old_values_are_logged(const core::Change& change) const;
  void update_or_delete(const core::Change& change, const core::Transaction& transaction, Pace pace);
  void check_old_values(const core::Change& change, const Leaf& leaf, Conflict& conflict, Pace pace);
  bool change_found_row(const core::Change& change, Leaf& leaf, const Conflict& conflict);
  void prepare_to_search(Leaf& leaf, const core::Change& change);
  bool refuses_duplicates() {
    return (!policy_.allows_duplicate_rows || partition_.is_unknown()) && !plan_.is_key_whole_row;
  }
  Leaf* find(const core::Change& change, bool is_lenient);
  bool find_in(Leaf& leaf, const core::Change& change, bool is_lenient);
  void read_key(const core::Change& change, int attribute);
  void read_new_values(const core::Change& change);
  void check_domains(const List* attributes);
  void evaluate_defaults();
  void prepare_to_write(Leaf& leaf);
  RowValues allocate_row(std::size_t attributes) const;
  ShownRow key_of(const core::Change& change);
  // "key (id)=(1) in table public.t"
  std::string place_of(const core::Change& change);
  [[noreturn]] void refuse_duplicates(const core::Change& change);

  OpenTables& tables_;
  WritePolicy policy_;
  // Rows that are older than a NOT VALID constraint arrive as new ones in a copy, and after a rewrite at the source.
  bool enforces_unvalidated_;
  Relation opened_ = nullptr;
  TablePlan& plan_;
  // A handler may cause the plan to be replaced while this uses it.
  std::shared_ptr<TablePlan> held_plan_ = plan_.shared_from_this();
  OpenTable& table_;
  Router router_;
  SourcePartition partition_;
  std::vector<ExprState*> defaults_;
  bool has_defaults_ = false;
  RowValues key_;
  RowValues row_;
  AclMode checked_rights_ = 0;
};

// Throws unless the user has the right to the table, and is not subject to its row security.
void check_table_right(Relation table, Oid user, AclMode right, std::string_view command);

}  // namespace streams::apply
