#pragma once

#include "apply/table/open_table.h"

namespace streams::apply {

// The tables that one local transaction has open.
class OpenTables {
 public:
  OpenTables() = default;
  // For tables that are open for a part of a source transaction, and leave its end to others.
  explicit OpenTables(DeferredWork& deferred) : deferred_(deferred) {}

  DeferredWork& deferred() const { return deferred_; }

  // A table stays locked until the transaction ends, and an index only while it is open.
  std::size_t locked_tables() const { return locked_.size(); }
  std::size_t open_indexes() const { return open_indexes_; }

  // Takes over the relation, which may be open here already.
  OpenTable& adopt(Relation relation, Bitmapset* written_attributes);

  // Locks and opens a table, all of whose attributes count as written.
  OpenTable& open(Oid table_id);

  // Writes all buffered rows and index entries. No change may be outstanding that comes before one of theirs.
  void flush();
  // The same at any time, but without the entries of UniqueValues, which outlast close().
  void flush_all_but_unique_values();
  const WaitingEntries& waiting() const { return waiting_; }

  // Writes the rows buffered for the table that was named last, if that is another.
  void turn_to(OpenTable& table);

  void fire_deferred_triggers();
  void end_source_transaction();

  // Drops the checks of a table that is being emptied.
  void forget_checks_of(Oid table_id);

  void close();

 private:
  DeferredWork own_deferred_;
  DeferredWork& deferred_ = own_deferred_;
  WaitingEntries waiting_;
  std::unordered_map<Oid, OpenTable> tables_;
  std::unordered_set<Oid> locked_;
  std::size_t open_indexes_ = 0;
  OpenTable* turned_to_ = nullptr;
};

// Lets the active snapshot see this transaction's own changes and all that others have committed.
void refresh_snapshot();

}  // namespace streams::apply
