// Keeping a table's further unique indexes exact while its rows are written out of order.
//
// A value may pass from row to row: one change releases it, and a later one takes it. Written in another order, the
// second could fail for nothing. Worse, a change that takes a value too early would succeed, where row by row it is
// refused. So the entries of such an index wait here, with the releases, until all earlier changes have been written.
// Each value's history is then checked in the source's order, and the entries go in under the server's own check.
#pragma once

#include "format/row_key.h"
#include "pg/memory.h"

namespace streams::apply {

// A change's place in the source's order, and the hashes of its row's key.
struct Turn {
  std::uint64_t position = 0;
  format::RowIds<std::uint64_t> row{};
};

// For one local transaction. It keeps no table open.
class UniqueValues {
 public:
  // Names the table's indexes whose entries come here from now on. What waits for other ones is written first.
  void watch(Oid table, std::vector<Oid> indexes);

  // For use inside pg::call. `row` is where the version that has the value is stored.
  void release(Relation index, Datum* values, bool* nulls, const Turn& turn);
  void take(Relation index, Datum* values, bool* nulls, const Turn& turn, ItemPointerData row);

  std::size_t bytes() const { return bytes_; }

  // Writes the entries. No change may be outstanding that comes before one of theirs. Throws if a value may have been
  // taken while another row had it.
  void settle();

 private:
  struct Event {
    std::uint64_t position;
    std::uint64_t row;
    // That of a release points nowhere.
    IndexTuple entry;
  };

  void note(Relation index, Datum* values, bool* nulls, Event event, ItemPointerData row);
  void settle(Oid table_id, std::span<const Oid> indexes);
  static bool write(Relation table, Relation index, std::span<const Event> events);

  std::map<Oid, std::vector<Oid>> watched_;
  std::unordered_map<Oid, std::vector<Event>> events_;
  std::optional<pg::Arena> memory_;
  std::size_t bytes_ = 0;
};

}  // namespace streams::apply
