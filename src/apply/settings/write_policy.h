#pragma once

#include "pg/guard.h"

namespace streams::apply {

// Fast buffers, merges and sorts changes, so an error cannot be blamed on one of them. Only RowByRow resolves
// conflicts.
enum class Pace { Fast, RowByRow };

// On whose behalf changes are written, and what counts as a conflict.
struct WritePolicy {
  // Whose rights to the tables are checked.
  Oid user = InvalidOid;
  // For the record of conflicts. Zero outside an apply.
  std::int32_t apply_id = 0;
  std::string_view source_database;
  bool allows_duplicate_rows = false;
  bool compares_key_only = false;
  // Whether the source is another member of this database's group.
  bool is_in_group = false;
  bool resolves_conflicts = true;
  // A user may leave old values out of an LCR on purpose. A stream without them would hide conflicts.
  bool is_from_stream = true;
  // Whether a handler runs among the table's changes.
  bool is_observed = false;
  // Whether WAL must have the changes in the source's order.
  bool keeps_order = false;
  bool is_for_copy = false;
  // Whether a failure only leads to another try, row by row.
  bool is_replayed_on_failure = false;
};

}  // namespace streams::apply
