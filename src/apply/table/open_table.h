#pragma once

#include "table_code/code_settings.h"
#include "apply/table/foreign_key_checks.h"
#include "apply/table/index_entries.h"

namespace streams::apply {

// What a source transaction leaves to be done at its end. Replica mode skips the triggers that would check deferrable
// unique and exclusion constraints, so the apply does it.
struct DeferredWork {
  struct Check {
    Oid table;
    // DDL that rebuilds the index checks it, and gives it another file.
    Oid index_file;
    ItemPointerData row;
  };

  // Deferred triggers run as whoever fires them, so those of one owner fire before another's can be queued.
  void expect_triggers_of(table_code::CodeOwner owner);
  void fire_triggers();

  std::vector<Check> checks;
  std::vector<ForeignKeyCheck> foreign_keys;
  // All have one role.
  std::vector<table_code::CodeOwner> trigger_owners;
};

// The executor's state for one table, for one local transaction. The table's own code (triggers, checks, index
// expressions) runs as its owner, under its code settings. An abort frees everything, so the destructor does nothing.
class OpenTable {
 public:
  // Takes over the open relation.
  OpenTable(Relation relation, Bitmapset* written_attributes, DeferredWork& deferred, WaitingEntries& waiting);
  void close();

  Relation relation() const { return info_->ri_RelationDesc; }
  ResultRelInfo* info() const { return info_; }
  EState* estate() const { return estate_; }
  Oid owner() const { return relation()->rd_rel->relowner; }
  bool has_triggers() const { return info_->ri_TrigDesc != nullptr; }
  // Whether a write may run code that reads rows. The checks of a table that is no partition are its plan's concern.
  bool may_observe() const { return has_triggers() || has_reading_check_; }

  // Gives the table's code its settings, if it needs any, until the enclosing run_as ends.
  void use_settings() const {
    if (needs_settings_) table_code::use_code_settings(table_code::code_owner_of(relation()));
  }

  // Whether the rows written from now on must meet the constraints that are NOT VALID.
  void enforce_unvalidated(bool enforces) {
    if (has_unvalidated_ && enforces != enforces_unvalidated_) flush();
    enforces_unvalidated_ = enforces;
  }

  // Buffered rows then pass through a small ring of buffers, as those of COPY do, and push nothing out of the cache.
  void spare_cache() { spares_cache_ = true; }

  // For the rows that are written from now on.
  void check_foreign_keys() { checks_foreign_keys_ = ForeignKeyCheck::has_any(relation()); }

  // When index entries are written from now on, and the turn of the next change. Call it before a search too.
  void time_entries(const EntryTimings& timings, const Turn& turn);
  // Writes the buffered rows, and the entries that wait for their index's order.
  void flush_entries();

  // Empty slots: for the row to write, and for a row that a scan finds.
  TupleTableSlot* new_row() const { return ExecClearTuple(new_row_); }
  TupleTableSlot* found_row() const { return found_row_; }

  void insert(TupleTableSlot* row);

  // Inserting many rows at once: fill and store the slot, then call keep_buffered_row().
  bool can_buffer() const { return !may_observe() && !has_deferrable_index_ && !checks_foreign_keys_; }
  TupleTableSlot* next_buffered_row();
  void keep_buffered_row();
  void flush();

  // These work on found_row(), and return false if it has been changed since the snapshot.
  bool make_sure_of_found_row();
  bool lock_found_row();
  bool update(TupleTableSlot* row);
  bool remove();

  // Throws if the row still conflicts with another.
  void recheck(const DeferredWork::Check& check);

 private:
  template <typename Write>
  bool write(CmdType command, Write&& body);
  IndexEntries& entries() { return entries_.value(); }
  bool checks_run_code() const;
  void complete_and_check(TupleTableSlot* row);
  void check_validated_constraints(TupleTableSlot* row);
  void note_rechecks(const List* indexes, TupleTableSlot* row);

  DeferredWork& deferred_;
  EState* estate_ = nullptr;
  ResultRelInfo* info_ = nullptr;
  EPQState* recheck_ = nullptr;
  TransitionCaptureState* transitions_ = nullptr;
  TupleTableSlot* new_row_ = nullptr;
  TupleTableSlot* found_row_ = nullptr;
  std::optional<IndexEntries> entries_;
  Turn turn_;
  // For the constraints that are valid, made when it is first needed.
  ResultRelInfo* validated_info_ = nullptr;
  TupleDesc validated_shape_ = nullptr;
  bool has_unvalidated_ = false;
  bool checks_foreign_keys_ = false;
  bool spares_cache_ = false;
  bool enforces_unvalidated_ = true;
  bool needs_settings_ = false;
  bool has_reading_check_ = false;
  bool has_deferrable_index_ = false;
  bool has_deferrable_trigger_ = false;
  std::vector<TupleTableSlot*> buffer_;
  std::vector<Turn> buffered_turns_;
  std::size_t buffered_ = 0;
  std::size_t buffered_bytes_ = 0;
};

}  // namespace streams::apply
