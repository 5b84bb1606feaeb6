// Writing row changes to a table, through the executor and without SQL.
//
// Planning a statement for each change would cost more than the write. A Target keeps the executor's state for one
// table until the local transaction ends. It uses a Router to find the partition, a RowFinder to find the row, and an
// OpenTable to write it.
//
// The apply user's rights are checked first, and the table's own code then runs as its owner. An update or a delete
// must find exactly its row, or it fails. After any error the transaction must abort, which frees everything here.
#pragma once

#include "apply/conflict/conflict.h"
#include "apply/table/router.h"
#include "apply/mapping/shown_row.h"
#include "apply/table/source_partition.h"
#include "apply/settings/write_policy.h"
#include "apply/table/stamped_leaf.h"

namespace streams::apply {

// Applies one source table's row changes to its table here, for one local transaction.
class Target {
 public:
  Target(OpenTables& tables, const format::Table& source, std::span<const format::TableName> names,
         const WritePolicy& policy);
  void close();

  const TablePlan& plan() const { return plan_; }
  // The plan's, as far as they hold for the way in which this writes.
  const Shortcuts& shortcuts() const { return unsorted_ ? *unsorted_ : plan_; }
  RowTies row_ties() const {
    return plan_.row_ties == RowTies::UniqueValues && !is_optimistic_ ? RowTies::Any : plan_.row_ties;
  }

  // Whether a change may run code that reads other rows.
  bool may_observe() const {
    return policy_.is_observed || table_.has_triggers() || plan_.reads_rows ||
           (router_.is_partitioned() && (!is_optimistic_ || plan_.has_observing_partition));
  }
  bool is_partitioned() const { return router_.is_partitioned(); }

  // apply() does this too.
  void check_rights(format::Command command);

  // Allocates in the current memory context, which the caller resets afterwards. `position` rises in the source's
  // order.
  void apply(const format::Change& change, const format::Transaction& transaction, Pace pace,
             std::uint64_t position = 0);
  // For a change that names one row.
  void prefetch(const format::Change& change, RowPage page);

 private:
  template <typename Body>
  void run_value_code(Body&& body) const;
  void insert(const format::Change& change, Pace pace);
  bool apply_by_stamp(const format::Change& change, const format::Transaction& transaction);
  void check_old_values_are_logged(const format::Change& change) const;
  void update_or_delete(const format::Change& change, const format::Transaction& transaction, Pace pace);
  void check_old_values(const format::Change& change, const Leaf& leaf, Conflict& conflict, Pace pace);
  bool change_found_row(const format::Change& change, Leaf& leaf, const Conflict& conflict);
  std::vector<int> key_attributes_in(const Leaf& leaf) const;
  void time_entries(Leaf& leaf);
  void read_key_for_routing(const format::Change& change);
  void read_key_for(Leaf& leaf, const format::Change& change);
  void prepare_to_search(Leaf& leaf, const format::Change& change);
  bool refuses_duplicates() {
    return (!policy_.allows_duplicate_rows || partition_.is_unknown()) && !plan_.is_key_whole_row;
  }
  Leaf* find(const format::Change& change, bool is_lenient);
  bool find_in(Leaf& leaf, const format::Change& change, bool is_lenient);
  void read_key(const format::Change& change, int attribute);
  void read_new_values(const format::Change& change);
  void check_domains(const List* attributes);
  void evaluate_defaults();
  void prepare_to_write(Leaf& leaf);
  RowValues allocate_row(std::size_t attributes) const;
  ShownRow key_of(const format::Change& change);
  // "key (id)=(1) in table public.t"
  std::string place_of(const format::Change& change);
  [[noreturn]] void refuse_duplicates(const format::Change& change);

  OpenTables& tables_;
  WritePolicy policy_;
  // Rows that are older than a NOT VALID constraint arrive as new ones in a copy, and after a rewrite at the source.
  bool enforces_unvalidated_;
  Relation opened_ = nullptr;
  TablePlan& plan_;
  // A handler may cause the plan to be replaced while this uses it.
  std::shared_ptr<TablePlan> shared_plan_ = plan_.shared_from_this();
  OpenTable& table_;
  Router router_;
  SourcePartition partition_;
  std::vector<ExprState*> defaults_;
  bool has_defaults_ = false;
  RowValues key_;
  RowValues row_;
  AclMode checked_rights_ = 0;
  // A copy's rows bring their stamps, and meet no others. An LCR that a handler executes is its own decision.
  bool goes_by_stamps_ = plan_.is_stamped && !policy_.is_for_copy && policy_.is_from_stream;
  // Whether index entries may wait, and partitions be taken to be like their table. Both can end in a needless error.
  // The rule of stamps and a group's checks of foreign keys read indexes at any time.
  bool is_optimistic_ = policy_.is_replayed_on_failure && !plan_.is_stamped && !policy_.is_in_group;
  // The plan's, if that counts on UniqueValues and this does not use it.
  std::optional<Shortcuts> unsorted_;
  // Of the change in hand.
  Turn turn_;
  std::map<const Leaf*, StampedLeaf> stamped_leaves_;
};

// Throws unless the user has the right to the table, and is not subject to its row security.
void check_table_right(Relation table, Oid user, AclMode right, std::string_view command);

}  // namespace streams::apply
