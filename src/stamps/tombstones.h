// What a database remembers of a key beside its row: the stamps of deletes, and the totals of counters' other lives.
//
// A key with no row has nothing to lock. So whoever gives it a row or a tombstone writes first, and then looks for
// what others have written, committed or not. Of two rivals at least one thus sees the other. An application's insert
// then takes a greater stamp, and never waits. An apply starts its transaction again.
#pragma once

#include "stamps/amount.h"
#include "stamps/stamped_table.h"

namespace streams::stamps {

// In streams_catalog. A capture gives the stamp of each new one to the delete that follows it.
inline constexpr std::string_view kTombstoneTable = "tombstone";

// The stamp in a row of that table.
Stamp stamp_of_tombstone(HeapTuple row, TupleDesc shape);

// Those of one key. The arguments must outlive it.
class Tombstones {
 public:
  struct Entry {
    ItemPointerData place;
    Stamp stamp;
    // Zero for a delete's.
    int counter;
    Tally<Amount> tally;
    bool is_own;
    // Whether another open transaction has added it, or is removing it.
    bool is_unsettled;
  };

  Tombstones(const StampedTable& table, const StampedTable::Key& key) : table_(table), key_(key) {}

  // As they are now, whatever the snapshot.
  std::vector<Entry> read() const;
  void add(Stamp stamp) const { add(stamp, 0, {}); }
  void add(Stamp stamp, int counter, const Tally<Amount>& tally) const;
  // False if another transaction was quicker. It does not wait.
  static bool remove(const Entry& entry);

 private:
  const StampedTable& table_;
  const StampedTable::Key& key_;
  std::int64_t hash_ = table_.hash(key_);
};

}  // namespace streams::stamps
