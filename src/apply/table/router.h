#pragma once

#include "apply/table/open_tables.h"
#include "apply/table/row_finder.h"
#include "apply/mapping/table_plan.h"

namespace streams::apply {

// A table that holds a target's rows: the target itself, or one of its partitions.
struct Leaf {
  // Fills the slot from a row in the target's order.
  void store(RowValues row, TupleTableSlot* slot) const;
  // The other way, with the attributes of the table's found_row().
  void load_found_row(RowValues row) const;

  OpenTable* table = nullptr;
  // For each attribute, the target's; -1 for a dropped one.
  std::vector<int> target_attributes;
  // Set when it is first searched or written.
  std::optional<EntryTimings> entry_timings;
  std::optional<RowFinder> finder;
  RowValues key;
  // The target's attributes that the source writes and the finder does not look at.
  std::vector<int> compared;
  AclMode identity_checked_for = 0;
};

// Finds the leaves of one target, for one local transaction.
class Router {
 public:
  Router(OpenTables& tables, OpenTable& target);
  void close();

  bool is_partitioned() const { return routing_ != nullptr; }

  // Where a row with these values belongs. Throws if no partition takes it.
  Leaf& route(RowValues row);

  Leaf& leaf_of(Oid table_id);
  std::vector<Leaf*> all_leaves();

  // Whether the plan's key alone decides the partition.
  bool is_decided_by(const TablePlan& plan);

 private:
  OpenTables& tables_;
  OpenTable& target_;
  ModifyTableState* statement_ = nullptr;
  PartitionTupleRouting* routing_ = nullptr;
  std::unordered_map<Oid, Leaf> leaves_;
  Leaf* only_leaf_ = nullptr;
  std::optional<bool> is_decided_by_key_;
};

}  // namespace streams::apply
