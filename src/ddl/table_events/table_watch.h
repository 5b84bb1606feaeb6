// DDL can change a table's rows with no row change in WAL: it gives the table's name to another, attaches a filled
// partition, or rewrites a column. A destination that does not run the statement would then differ without a sign.
//
// So the source compares the tables that a statement reaches before and after it, and logs a *table event* for each
// difference. An event travels as the table's rows do, so it reaches just the destinations that get the table, at its
// place among their changes. The source cannot know what each one has, so the apply judges it: see table_events.h.
#pragma once

#include "ddl/table_events/row_reports.h"

namespace streams::ddl {

// One statement at the source, from just before it runs until just after.
class TableWatch {
 public:
  // Before anything of the statement is logged.
  explicit TableWatch(Node* command);
  TableWatch(const TableWatch&) = delete;
  TableWatch& operator=(const TableWatch&) = delete;
  ~TableWatch();

  static void on_object_access(ObjectAccessType access, Oid catalog, Oid object, int column, void* argument);

  // Just before the statement runs. It takes the statement's lock on its table early.
  void begin(const char* text);
  // After it has run and been logged.
  void finish();

 private:
  void watch(Oid table);
  void watch_altered(AlterTableStmt& statement);
  void watch_renamed(const RenameStmt& statement);
  void report_tables();
  void report_type();

  Node* command_;
  TableWatch* outer_;
  RowReports reports_;
  std::map<Oid, Transition> tables_;
  std::set<std::string> recomputed_;
  // A composite type that gets an attribute after it has lost one.
  Oid refilled_type_ = InvalidOid;
};

}  // namespace streams::ddl
