#pragma once

#include "apply/table/row_finder.h"
#include "apply/mapping/table_plan.h"

namespace streams::apply {

// How a conflict in one list of columns was decided. The rows are JSON objects of the list's columns.
struct Resolution {
  const ConflictList* list;
  // SOURCE, DESTINATION or BOTH.
  std::string_view winner;
  std::string old_values;
  std::string new_values;
  std::string local_values;
};

// Compares the old values of an update or a delete with the row that it found, and decides what differs. Reading a
// value may run the table's code, so use this as the table's owner.
class Conflict {
 public:
  Conflict(TablePlan& plan, Relation table, const core::Change& change, RowValues local)
      : plan_(plan), shape_(RelationGetDescr(table)), change_(change), local_(local) {}

  // Whether any of these attributes differs. Of an update, only those that it changed count.
  bool detect(std::span<const int> attributes);

  // The names of those that do.
  std::string differing_columns() const;

  // Decides an update's conflict. If the table's handlers cannot, returns why not.
  std::optional<std::string> resolve();

  // Puts the decided values over those of the updated row.
  void settle(RowValues row) const;

  const std::vector<Resolution>& resolutions() const { return resolutions_; }

 private:
  enum class Side { Old, New, Local };

  bool is_sent(int attribute) const;
  NullableDatum value(Side side, int attribute) const;
  bool is_same(int attribute) const;
  std::optional<std::string> resolve(const ConflictList& list);
  int compare_with_local(int attribute, Datum incoming) const;
  std::optional<NullableDatum> add_difference(int attribute) const;
  std::string json_of(Side side, const ConflictList& list) const;
  const FormData_pg_attribute& column(int attribute) const { return *TupleDescAttr(shape_, attribute); }

  TablePlan& plan_;
  TupleDesc shape_;
  const core::Change& change_;
  RowValues local_;
  std::vector<int> differing_;
  std::vector<std::pair<int, NullableDatum>> decided_;
  std::vector<Resolution> resolutions_;
};

}  // namespace streams::apply
