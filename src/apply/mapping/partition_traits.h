// What a partition allows the fast path, which may be less than its table does.
//
// A partitioned table may have thousands of partitions, so it is planned by its own definition and by a few of theirs:
// the source table's namesake, and those that have proved to differ. Any other is checked when it is used.
#pragma once

#include "apply/mapping/row_order.h"
#include "format/lcr.h"

namespace streams::apply {

struct PartitionTraits {
  RowTies ties = RowTies::None;
  // Whether it has a trigger that fires, or a check that may read rows.
  bool may_observe = false;
};

// Throughout, the key's attributes are those of the partitioned table.
PartitionTraits traits_of_partition(Relation partition, Relation table, std::span<const int> key_attributes);

// The most of the namesake's, if the table has it, and of those that were noted.
PartitionTraits traits_of_known_partitions(Relation table, const format::TableName& namesake,
                                           std::span<const int> key_attributes);

// For as long as this process lasts.
void note_unlike_partition(Oid partition, Oid table);
// The table under which the partition was noted, or InvalidOid.
Oid table_of_unlike_partition(Oid partition);

}  // namespace streams::apply
