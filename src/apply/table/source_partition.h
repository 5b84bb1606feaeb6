// A key that only the partitions of a source table have may repeat among them. Their changes then come with the
// partition's constraint (see capture/partition_key.h), which tells here which of the rows with that key is meant.
#pragma once

#include "apply/mapping/table_plan.h"

namespace streams::apply {

// The rows that one source table has in its table here, for one local transaction.
class SourcePartition {
 public:
  // `lasting` is the memory for the transaction.
  SourcePartition(const format::Table& source, Relation target, MemoryContext lasting);

  // The table here that holds just those rows, if there is one.
  Oid equal_leaf();

  // What they meet in the target or one of its partitions. Null if any row may be one of them.
  Node* condition_for(Relation leaf);

  // Whether the key may repeat at the source, and nothing here tells one partition's row from another's.
  bool is_unknown();

 private:
  void work_out();

  // Null once there is nothing to work out.
  std::shared_ptr<const format::Table> source_;
  Relation target_;
  MemoryContext lasting_;
  Oid equal_leaf_ = InvalidOid;
  Node* condition_ = nullptr;
  bool is_unknown_ = false;
};

// The partition of that name, `level` levels below `target`, if it passes the test. Else InvalidOid.
Oid namesake_partition(const format::TableName& name, Oid target, std::size_t level,
                       const std::function<bool(Relation)>& has_same_rows);

// The same for one that has the constraints of the source's. `bounds` are those from the source's partition up to the
// table that `target` stands for.
Oid equal_partition(const format::TableName& name, Oid target, std::span<const format::RowCondition> bounds);

// Whether the plan's key has every column by which the table, or any partition of it, is partitioned.
bool has_partitioning_columns(const TablePlan& plan, Relation table);

}  // namespace streams::apply
