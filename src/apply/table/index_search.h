#pragma once

#include "apply/table/open_table.h"
#include "apply/table/row_map.h"

namespace streams::apply {

// The pages that a search reads and that are least likely to be in memory, in the order of their reading.
enum class RowPage : std::uint8_t { IndexLeaf, Table };

// Looks rows up in one index, by those of its leading columns that are in a key.
class IndexSearch {
 public:
  // Those that the table has for the key, the most promising first. One that settles the row comes alone.
  static std::vector<IndexSearch> all_for(const OpenTable& table, std::span<const int> key_attributes);

  // Whether at most one row has the values, and the index gives no other.
  bool is_unique() const { return is_unique_; }
  const char* name() const { return RelationGetRelationName(index_); }
  // Counted from zero.
  const std::vector<int>& attributes() const { return attributes_; }
  bool can_look_for(RowValues key) const;

  struct Outcome {
    bool is_found = false;
    std::uint64_t entries_read = 0;
  };

  // Offers each visible row in found_row() until `is_wanted` takes one, or it has read `most` entries. For use
  // inside pg::call.
  Outcome run(const OpenTable& table, RowValues key, std::uint64_t most, const std::function<bool()>& is_wanted,
              Snapshot snapshot = GetActiveSnapshot());
  // Has the page read in the background. Only for a unique search, inside pg::call.
  void prefetch(const OpenTable& table, RowValues key, RowPage page);
  void close();

 private:
  IndexSearch(Relation table, Relation index, std::span<const int> key_attributes);
  Oid equality_for(Relation table, int column) const;
  double distinct_values(Relation table) const;
  void begin(Relation table);
  void restart(Relation table, RowValues key, Snapshot snapshot);

  Relation index_;
  std::vector<int> attributes_;
  // Whether the key has all the columns of a unique index, or of an exclusion constraint.
  bool is_whole_ = false;
  bool is_unique_ = false;
  ScanKey keys_ = nullptr;
  IndexScanDesc scan_ = nullptr;
};

}  // namespace streams::apply
