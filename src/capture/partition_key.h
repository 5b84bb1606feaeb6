#pragma once

#include "format/lcr.h"
#include "pg/guard.h"

namespace streams::capture {

// Adds a partition's constraints to its description, if another partition may have a row with the same key. The old
// values of the other columns are not logged, so only the constraints can tell the two apart.
void describe_partition_key(Relation table, format::TableDefinition& definition);

}  // namespace streams::capture
