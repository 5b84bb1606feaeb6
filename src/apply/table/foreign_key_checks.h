// Foreign keys under an apply whose source is not the only writer.
//
// Replica mode skips their triggers, since the source has checked them. In a group, though, one member may delete a
// parent while another gives it a child. So each key is checked at the end of the source transaction, as if it were
// deferred and NO ACTION: what its cascade did at the source arrives as changes.
#pragma once

#include "pg/guard.h"

namespace streams::apply {

struct ForeignKeyCheck {
  // Whether a key leads from the table, or to it.
  static bool has_any(Relation table);

  // For a row that has been written. `old_row` is null for an insert, and `new_row` for a delete. Use it in pg::call.
  static void note_all(Relation table, TupleTableSlot* old_row, TupleTableSlot* new_row,
                       std::vector<ForeignKeyCheck>& checks);

  // Throws if the key is broken. `slot` is one of the table's own kind.
  void run(Relation relation, TupleTableSlot* slot) const;

  Oid table;
  Oid trigger;
  // The child's new version, or the parent's old one.
  ItemPointerData row;
};

}  // namespace streams::apply
