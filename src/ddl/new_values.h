// The values that ALTER TABLE gives to existing rows, where running it again might give others.
//
// A default that is computed once travels as a literal with the statement. Values that are computed for each row follow
// it as ordinary changes: as updates if a key can carry them. Otherwise the source's rows are deleted before the
// statement and inserted after it, which leaves a destination's own rows alone.
#pragma once

#include "ddl/column_expression.h"

namespace streams::ddl {

// At the destination, once the statement has run. Fails if it costs rows or columns that only this database has.
void refuse_to_lose_data(const AlterTableStmt& statement, const format::DdlRecord& record);

class NewValues {
 public:
  static bool may_come_from(Node* command);

  // Before the statement runs. It takes the statement's lock early, and sends the deletes.
  NewValues(AlterTableStmt* statement, const char* text);

  // For code that runs between the deletes and the statement, and may change the rows.
  void with_rows_in_place(const std::function<void()>& body) const;

  // These after it. Only the last needs the tables to have their replica identities.
  void add_to(format::DdlRecord& record) const;
  void send_deleted_rows() const { log_deleted_rows(format::Command::Insert); }
  void send_other_rows() const;

 private:
  struct Heap {
    Oid id;
    Oid file;
    bool is_logged;
    bool is_deleted = false;
    // Its rows must be there for a foreign key while the statement runs, so they are all replaced after it.
    bool is_reloaded = false;
  };

  static Heap heap_of(Oid table);
  static bool is_rewritten(const Heap& before) { return heap_of(before.id).file != before.file; }
  // Those whose values a destination needs.
  std::vector<ColumnExpression> doubtful_columns(bool with_added) const;
  void delete_rows_without_key(AlterTableStmt* statement, std::span<const Oid> tables);
  void log_deleted_rows(format::Command command) const;
  std::vector<ColumnExpression> changed_columns(const Heap& before, Relation table) const;
  std::vector<format::Command> commands_after(const Heap& before, Relation table) const;

  // The table and its descendants, if they hold rows, as they were.
  std::vector<Heap> heaps_;
  std::vector<ColumnExpression> added_;
  std::vector<ColumnExpression> converted_;
};

}  // namespace streams::ddl
