#pragma once

#include "apply/table/index_search.h"

namespace streams::apply {

// Finds the row that has given values in given attributes, by the best index for them or else by a scan. Where no
// unique index settles it, values are compared as they are stored, so that types need no equality operator and NULL
// matches NULL.
class RowFinder {
 public:
  RowFinder(OpenTable& table, const std::vector<int>& key_attributes);
  void close();

  // From now on only rows that meet the condition count, if there is one.
  void require(Node* condition);

  // The attributes, counted from zero, whose values find() reads.
  std::span<const int> needed_attributes() const { return needed_; }

  // Leaves the row in the table's found_row(). A `lenient` search also takes values that only read the same, such as
  // composites whose types have had different histories.
  bool find(RowValues key, bool is_lenient);

  void prefetch(RowValues key, RowPage page);

  // Whether a unique index settles which row has a key.
  bool is_unique() const { return is_unique_; }

  // After a search that found a row: whether another has the key too.
  bool has_second(RowValues key, bool is_lenient);

 private:
  bool finds_in_next_place(RowValues key);
  bool scan(RowValues key, bool is_lenient, int wanted_match);
  std::optional<bool> search_indexes(RowValues key, const std::function<bool()>& is_wanted, int& matches_seen);
  bool search_table(const std::function<bool()>& is_wanted);
  bool matches(RowValues key, bool is_lenient) const;

  OpenTable& table_;
  bool is_unique_ = false;
  std::vector<IndexSearch> indexes_;
  RowMap map_;
  ExprState* condition_ = nullptr;
  std::vector<int> compared_;
  std::vector<int> needed_;
  // The place after the row last found, and whether that row itself came next to the one before.
  ItemPointerData next_place_{};
  bool is_in_a_run_ = false;
};

}  // namespace streams::apply
