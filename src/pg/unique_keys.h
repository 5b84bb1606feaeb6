// Which columns are a table's key. The apply, the error queue and comparison all ask here, so that they agree. The best
// is the primary key, then the replica identity, then the one with the fewest columns.
#pragma once

#include "pg/guard.h"

namespace streams::pg {

// A valid unique index with no predicate or expression, on columns that are never NULL.
struct UniqueKey {
  Oid index = InvalidOid;
  std::string index_name;
  // Counted from zero, in the index's order.
  std::vector<int> attributes;
  bool is_deferrable = false;
};

// The best unique key that is not deferrable, and whose columns are all among `attributes`.
std::optional<UniqueKey> unique_key_within(Relation table, std::span<const int> attributes);

}  // namespace streams::pg
