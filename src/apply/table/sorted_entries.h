// Index entries that are collected, and then visited in the index's order. All of this is for use inside pg::call.
#pragma once

#include "pg/server.h"

extern "C" {
#include "utils/tuplesort.h"
}

namespace streams::apply {

// The columns of one entry.
struct EntryValues {
  void read(Relation index, IndexTuple entry) {
    index_deform_tuple(entry, RelationGetDescr(index), values.data(), nulls.data());
  }
  // Only UNIQUE_CHECK_PARTIAL makes the result mean something: false if another row may have the value.
  bool insert(Relation table, Relation index, IndexInfo* info, ItemPointer row, IndexUniqueCheck check) {
    return index_insert(index, values.data(), nulls.data(), row, table, check, false, info);
  }

  std::array<Datum, INDEX_MAX_KEYS> values;
  std::array<bool, INDEX_MAX_KEYS> nulls;
};

// For a B-tree. It allocates in the memory context in which it was made.
class SortedEntries {
 public:
  SortedEntries(Relation table, Relation index)
      : index_(index),
        sort_(tuplesort_begin_index_btree(table, index, false, false, kMemoryKb, nullptr, TUPLESORT_NONE)) {}

  void add(EntryValues& entry, ItemPointerData row) {
    tuplesort_putindextuplevalues(sort_, index_, &row, entry.values.data(), entry.nulls.data());
  }

  // Calls `visit(entry, row)` until that returns false, and returns whether it never did. This ends the object's use.
  template <typename Visit>
  bool drain(Visit&& visit) {
    tuplesort_performsort(sort_);
    MemoryContext scratch = AllocSetContextCreate(CurrentMemoryContext, "index entry", ALLOCSET_DEFAULT_SIZES);
    MemoryContext outer = MemoryContextSwitchTo(scratch);
    EntryValues entry;
    bool goes_on = true;
    for (IndexTuple next = nullptr; goes_on && (next = tuplesort_getindextuple(sort_, true)) != nullptr;) {
      CHECK_FOR_INTERRUPTS();
      entry.read(index_, next);
      goes_on = visit(entry, &next->t_tid);
      MemoryContextReset(scratch);
    }
    MemoryContextSwitchTo(outer);
    MemoryContextDelete(scratch);
    tuplesort_end(sort_);
    return goes_on;
  }

 private:
  static constexpr int kMemoryKb = 16 * 1024;

  Relation index_;
  Tuplesortstate* sort_;
};

}  // namespace streams::apply
