// How the rows of a source table map onto a table here.
//
// The two may differ in the order, types and number of their columns, and in their keys. Working that out takes many
// catalog look-ups, so it is done once for each source table and kept in a TablePlan.
//
// A plan is valid until the server invalidates its table, or code that the table uses. It also records which shortcuts
// of the fast path are safe for the table.
#pragma once

#include "apply/settings/table_settings.h"
#include "apply/mapping/value_reader.h"
#include "pg/memory.h"
#include "format/row_key.h"
#include "table_code/fire_once.h"
#include "apply/mapping/row_order.h"
#include "apply/mapping/shortcuts.h"

namespace streams::apply {

// How the rows of a source table map, by name, onto a table here. It lasts until that table or its code changes.
class TablePlan : public Shortcuts, public std::enable_shared_from_this<TablePlan> {
 public:
  struct Column {
    // The source's column, or -1.
    int source = -1;
    // Whether the source's value is stored. A generated column's is only used to find rows.
    bool is_written = false;
    // Whether it is part of the plan's key.
    bool is_key = false;
    ValueReader reader;
    // For a column that the source does not have.
    Expr* default_value = nullptr;
  };

  TablePlan(const format::Table& source, Relation table);

  // Counted from zero.
  std::vector<int> key_attributes() const;

  int encoding;
  TableSettings settings;
  // Whether the key is all that the source's row has. Rows that share it are then interchangeable.
  bool is_key_whole_row;
  // A column of set_key_columns whose old value the source does not log, if there is one.
  std::string unlogged_key_column;
  // One for each attribute of the table.
  std::vector<Column> columns;
  Bitmapset* written_attributes = nullptr;
  // Whether making a row's values may run the owner's code.
  bool values_run_code = false;
  // Whether that code, a default or a domain's check, needs the table's code settings.
  bool values_need_settings = false;
  // Whether a change to a function or a type could outdate the plan.
  bool relies_on_code = false;
  // Whether a default or a check may read any row.
  bool reads_rows = false;
  // Whether a partition has such code, or a trigger, that the table has not.
  bool has_observing_partition = false;
  RowTies row_ties = RowTies::Any;
  // The bytes of two source tables' keys can be compared if this is equal.
  std::uint64_t key_shape = 0;
  // Also one that does not fire here.
  bool has_any_trigger = false;
  // Whether it is under automatic conflict resolution.
  bool is_stamped = false;
  bool is_valid = true;

 private:
  void map_column(const format::Table& source, int source_index, Relation table);
  void choose_key(Relation table);
  void narrow_key(Relation table);
  void plan_order(const format::Table& source, Relation table);
  void plan_default(Relation table, int index);
  bool check_merging(const format::Table& source, Relation table) const;
  bool check_indexes_for_merging(const format::Table& source, Relation table);

  pg::Arena memory_;
};

// The plans of this process, by source table.
class TablePlans {
 public:
  // Locks and opens the first of the names that exists here, and returns its plan.
  static TablePlan& open(const format::Table& source, std::span<const format::TableName> names, Relation& table);

  // For a partition that the fast path is about to use. If it allows less than the plan does, this ends the table's
  // plans and throws. The next ones take it into account.
  static void check_partition(const TablePlan& plan, Relation table, Relation partition);

  // A plan lasts for as long as somebody shares it.
  static void forget();
};

// Whether an update gives the source's column a value that it is not known to have had.
inline bool sets_column(const format::Change& update, int column) {
  const format::Value& value = update.new_row[column];
  return value.is_known() && (update.old_row.empty() || update.old_row[column] != value);
}

// Locks and opens the first of the names that exists. Throws if there is none, or changes may not go there.
Relation open_first_of(std::span<const format::TableName> names);

}  // namespace streams::apply
