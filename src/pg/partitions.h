// What a TRUNCATE says of a table's partitions and rows: see format::TruncatedRows.
#pragma once

#include "format/lcr.h"
#include "pg/guard.h"

namespace streams::pg {

// These two take no lock, so decoding can use them. Reading a partition key may run its owner's functions, as the
// owner.

// The constraint of a partition within its parent, of that within its own, and so on. A hash partition's has zero for
// its parent's OID, so that equal partitions of two databases have equal constraints.
std::vector<format::RowCondition> partition_constraints_of(Relation table);

// Whether some row would fit none of a partitioned table's partitions, and how many of those it has.
struct Partitioning {
  bool has_gaps = false;
  std::uint32_t count = 0;
};
Partitioning partitioning_of(Relation table);

// In this database's encoding.
format::TruncatedRows local_truncated_rows(const format::Table& table);

}  // namespace streams::pg
