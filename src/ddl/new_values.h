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

// At the destination, once the statement has run. Fails if the table has more rows than are to replace them.
void refuse_to_lose_rows(const AlterTableStmt& statement, std::uint64_t source_rows);

class NewValues {
 public:
  static bool may_come_from(Node* command);

  // Before the statement runs. It takes the statement's lock early.
  NewValues(AlterTableStmt* statement, const char* text);

  // These three after it.
  core::DdlRecord::Pairs backfills() const;
  std::optional<std::uint64_t> replaced_rows() const;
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
  std::vector<core::Command> commands_for_rows(const Heap& before) const;

  // The table and its descendants, if they hold rows, as they were.
  std::vector<Heap> heaps_;
  std::vector<std::string> added_;
  std::vector<std::string> converted_;
};

}  // namespace streams::ddl
