#pragma once

#include "pg/server.h"

#include "format/row_key.h"

namespace streams::apply {

// What the fast path may do with one source table's changes, given the table that they are written to.
struct Shortcuts {
  Oid table_id = InvalidOid;
  // The root of its partition tree, or the table itself. Changes under different roots never touch one row.
  Oid root_id = InvalidOid;
  // The source's columns that find a row: those of set_key_columns, or else the table's best unique key that the source
  // logs, or else all that it logs.
  format::RowKey key{};
  // Whether nothing in the table's definition could refuse, or tell of, a state that a row is in only for a moment.
  bool allows_merging = false;
  // A longer value might be refused by an index, so merging must not hide it.
  std::size_t longest_hidden_value = SIZE_MAX;
  // Whether two rows whose keys differ in their bytes can never be in each other's way.
  bool has_independent_rows = false;
  // Whether a default numbers the rows in the order of their arrival.
  bool numbers_rows = false;
  // Whether changes with different keys may pass one another.
  bool allows_sorting = false;
};

// An index entry has room for ten times this, and a stored value can be several times the size of the one sent.
inline constexpr std::size_t kAlwaysIndexableBytes = 256;

}  // namespace streams::apply
