// At the source: the table events of one statement, and its warnings. apply/table/out_of_step.sql takes them.
#pragma once

#include "ddl/table_events/table_state.h"

namespace streams::ddl {

// Its name in streams_catalog. Like the journals of DDL, it keeps no row: only the trace in WAL counts.
inline constexpr const char* kEventJournal = "table_event";

// A table before and after the statement.
struct Transition {
  bool changes_place() const { return !before || !after || before->name() != after->name() || changes_parent(); }
  bool changes_parent() const { return before && after && before->parent != after->parent; }

  std::optional<TableState> before;
  std::optional<TableState> after;
  // For a table that is dropped.
  bool had_rows = false;
};

class RowReports {
 public:
  // `statement_start` is the end of WAL before anything of the statement was logged.
  explicit RowReports(Scn statement_start) : statement_start_(statement_start) {}

  // The table has lost its name or its parent, and has got another.
  void departure(const Transition& table);
  void arrival(const Transition& table);
  // For a table that is yet to be created.
  void creation(const Subject& table);

  // `recomputed` are the columns that the statement fills from an expression.
  void contents(const TableState& before, const TableState& after, const std::set<std::string>& recomputed);

  // These two for every table that has values of the type.
  void renamed_label(Oid type, const char* old_label, const char* new_label);
  void replaced_attribute(Oid type);

 private:
  class Event;

  void log(const Subject& table, const Event& event) const;
  void log_new_values(const TableState& table, const std::string& cause);
  void column(const TableState& table, const ColumnState* before, const ColumnState* after, bool is_rewritten);
  void warn_once(const std::string& message, const char* hint);

  Scn statement_start_;
  std::set<std::string> given_hints_;
};

}  // namespace streams::ddl
