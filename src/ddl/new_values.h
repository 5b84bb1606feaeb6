// The values that ALTER TABLE gives to existing rows, where running it again would give others.
//
// A default that is computed once, such as now(), travels as a literal with the statement. Values that are computed
// for each row, such as random() or a serial, are sent after it as ordinary changes.
#pragma once

#include "core/ddl_record.h"
#include "pg/commands.h"

namespace streams::ddl {

// Whether a step of the statement is SET DEFAULT or DROP DEFAULT for the column.
bool sets_default(const AlterTableStmt& statement, std::string_view column);

class NewValues {
 public:
  static bool may_come_from(Node* command);

  // Before the statement runs. It takes the statement's lock early.
  NewValues(AlterTableStmt* statement, const char* text);

  // These two after it.
  core::DdlRecord::Pairs backfills() const;
  void send_rows() const;

 private:
  struct Heap {
    Oid id;
    Oid file;
    bool is_logged;
  };

  static Heap heap_of(Oid table);
  void note_conversion(Oid table, const AlterTableCmd& step, const char* text);
  std::set<AttrNumber> unrepeatable_columns(Relation table) const;

  // The table and its descendants, if they hold rows, as they were.
  std::vector<Heap> heaps_;
  std::vector<std::string> added_;
  std::vector<std::string> converted_;
};

}  // namespace streams::ddl
