// Conflicts: the row here is not as the source had it before its change.
//
// Writing the change anyway would silently lose a local write. So the old values that the source logged are compared
// with the row. A difference is an error, unless an update conflict handler decides it.
//
// Only the replay resolves conflicts. The decision and its row in dba_apply_conflicts commit with the change.
#pragma once

#include "apply/mapping/table_plan.h"
#include "apply/mapping/row_values.h"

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
  Conflict(TablePlan& plan, Relation table, const format::Change& change, RowValues local)
      : plan_(plan), shape_(RelationGetDescr(table)), change_(change), local_(local) {}

  // Whether any of these attributes differs. Of an update, only those that it changed count.
  bool detect(std::span<const int> attributes);

  // The names of those that do.
  std::string differing_columns() const;

  // Decides an update's conflict. If the table's handlers cannot, returns why not.
  std::optional<std::string> resolve();

  // Puts the decided values over those of the updated row.
  void store_decisions(RowValues row) const;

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
  const format::Change& change_;
  RowValues local_;
  std::vector<int> differing_;
  std::vector<std::pair<int, NullableDatum>> decided_;
  std::vector<Resolution> resolutions_;
};

}  // namespace streams::apply
