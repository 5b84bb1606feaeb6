// Writing a table's index entries.
//
// Most of a change's time goes on descending indexes, to pages that the last change did not touch. Where nothing reads
// an index while a group is written, its entries wait and are then written in its own order, so that each descent
// follows the one before. The rows themselves, and the index that finds them, are always written at once.
#pragma once

#include "apply/table/sorted_entries.h"
#include "apply/table/unique_values.h"
#include "pg/compat.h"

namespace streams::apply {

enum class EntryTiming : std::uint8_t { AtOnce, InIndexOrder, WithUniqueValues };

// One for each of a table's open indexes. Empty if all are AtOnce.
using EntryTimings = std::vector<EntryTiming>;

// For a table whose changes nothing observes, and whose rows are found by these attributes.
EntryTimings entry_timings_for(const ResultRelInfo& table, std::span<const int> key_attributes);

// The entries that wait, of all the tables of one local transaction.
struct WaitingEntries {
  UniqueValues unique_values;
  std::size_t sorted_bytes = 0;
};

// For one open table. An abort frees everything.
class IndexEntries {
 public:
  IndexEntries(ResultRelInfo* table, EState* estate, WaitingEntries& waiting)
      : table_(table), estate_(estate), waiting_(waiting) {}

  bool has_timings(const EntryTimings& timings) const { return timings_ == timings; }
  // After flush().
  void set_timings(const EntryTimings& timings);

  bool has_sorted() const { return sorted_bytes_ > 0; }

  // The rest is for use inside pg::call, as the table's owner.

  // For a row that has been stored; `old_row` is null for an insert. Returns the deferrable indexes in which the row
  // may conflict.
  List* add(TupleTableSlot* row, TupleTableSlot* old_row, pg::IndexWork work, const Turn& turn);
  void remove(TupleTableSlot* old_row, const Turn& turn);
  // Writes the entries that wait InIndexOrder.
  void flush();

 private:
  bool form(int place, TupleTableSlot* row, EntryValues& entry);
  bool can_collide(int place, const EntryValues& entry) const;
  void add_unique(int place, TupleTableSlot* row, TupleTableSlot* old_row, const Turn& turn);
  void add_sorted(int place, EntryValues& entry, ItemPointer row);
  void insert(int place, EntryValues& entry, ItemPointer row);

  ResultRelInfo* table_;
  EState* estate_;
  WaitingEntries& waiting_;
  std::optional<EntryTimings> timings_;
  std::vector<std::optional<SortedEntries>> sorted_;
  std::size_t sorted_bytes_ = 0;
  std::size_t rows_ = 0;
};

}  // namespace streams::apply
