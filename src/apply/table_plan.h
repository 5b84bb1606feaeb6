#pragma once

#include "apply/value_reader.h"
#include "pg/memory.h"

namespace streams::apply {

// How the rows of a source table map, by name, onto a table here. It lasts until that table is altered.
class TablePlan {
 public:
  struct Column {
    // The source's column, or -1.
    int source = -1;
    // Whether the source's value is stored. A generated column's is only used to find rows.
    bool is_written = false;
    bool is_key = false;
    ValueReader reader;
    // For a column that the source does not have.
    Expr* default_value = nullptr;
  };

  TablePlan(const core::Table& source, Relation table);

  Oid table_id;
  int encoding;
  // One for each attribute of the table.
  std::vector<Column> columns;
  Bitmapset* written_attributes = nullptr;
  // Such a default may read any row.
  bool has_volatile_default = false;
  // Whether nothing in the table's definition could refuse, or tell of, a state that a row is in only for a moment.
  bool allows_merging = false;
  bool is_valid = true;

 private:
  void map_column(const core::Table& source, int source_index, Relation table);
  void plan_default(Relation table, int index);
  bool check_merging(const core::Table& source, Relation table) const;

  pg::Arena memory_;
};

// The plans of this process, by source table.
class TablePlans {
 public:
  // Locks and opens the first of the names that exists here, and returns its plan.
  static TablePlan& open(const core::Table& source, std::span<const core::TableName> names, Relation& table);

  // Between transactions only.
  static void forget();
};

// Locks and opens the first of the names that exists. Throws if there is none, or changes may not go there.
Relation open_first_of(std::span<const core::TableName> names);

// Whether a trigger of the table fires under apply, on rows or else on TRUNCATE.
enum class TriggerLevel { Row, Truncate };
bool has_firing_trigger(Relation table, TriggerLevel level);

}  // namespace streams::apply
