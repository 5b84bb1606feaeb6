// All about a table that DDL can change so that its rows are others, with no row change in WAL.
#pragma once

#include "ddl/subject.h"

namespace streams::ddl {

struct ColumnState {
  std::string name;
  Oid type = InvalidOid;
  std::int32_t type_modifier = -1;
  // The catalog row of a generated column's expression.
  Oid generation = InvalidOid;
};

struct TableState {
  const format::TableName& name() const { return subject.object; }
  bool has_storage() const { return subject.relation_kind == RELKIND_RELATION; }

  Subject subject;
  // The table that it is a partition of.
  Oid parent = InvalidOid;
  Oid file = InvalidOid;
  bool is_unlogged = false;
  std::map<AttrNumber, ColumnState> columns;
};

// Empty unless it is a table of a kind that can be captured. It takes no lock.
std::optional<TableState> state_of(Oid table);

// The table and its partitions or children, at every depth.
std::vector<Oid> tree_of(Oid table);

// False only if the table and its partitions have no page.
bool may_have_rows(Oid table);

}  // namespace streams::ddl
