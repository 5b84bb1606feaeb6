#pragma once

#include "pg/guard.h"
#include "apply/mapping/row_values.h"

namespace streams::apply {

// Where a table's rows are, by a hash of their stored values. It stands in for an index when many changes must find
// their rows without a good one, and is made once the searches have cost several times what that does.
//
// It is only a hint: it lacks the rows written since, and the maps of a process share maintenance_work_mem, so that of
// a large table covers a stretch of pages. Use all of this inside pg::call.
class RowMap {
 public:
  RowMap() = default;
  RowMap(const RowMap&) = delete;
  RowMap& operator=(const RowMap&) = delete;
  ~RowMap() { clear(); }

  // Of a search that went without the map. `found` is null if it found nothing.
  void note_search(std::uint64_t pages_read, const ItemPointerData* found);

  // Offers each visible row that may have the key, in the slot, until `is_wanted` takes one.
  bool find(Relation table, std::span<const int> attributes, RowValues key, TupleTableSlot* row,
            const std::function<bool()>& is_wanted);

 private:
  static constexpr std::uint32_t kNone = UINT32_MAX;

  struct Entry {
    std::uint32_t hash;
    std::uint32_t next;
    ItemPointerData place;
  };

  bool is_due(Relation table) const;
  void fill(Relation table, std::span<const int> attributes, TupleTableSlot* row);
  void clear();

  std::deque<Entry> entries_;
  std::vector<std::uint32_t> buckets_;
  std::uint64_t pages_searched_ = 0;
  BlockNumber last_found_in_ = 0;
  // How many pages fitted, if the whole table did not.
  std::optional<BlockNumber> stretch_;
};

}  // namespace streams::apply
