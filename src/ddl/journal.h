// Replicating DDL.
//
// Logical decoding shows no DDL, yet a statement must reach the destination at its exact place among the row changes.
// So a hook (hooks.cpp, recording.h) writes each statement as a row of a table that only the extension can write, and
// deletes the row at once. The capture decodes the insert, and the apply runs the statement again (execution.h).
//
// The row is part of the user's transaction, so a rollback or a crash removes it together with the DDL. A second table
// carries rows that must be sent again because the statement gave them new values (new_values.h).
#pragma once

#include "format/ddl_record.h"
#include "ddl/subject.h"

namespace streams::ddl {

// The tables' names in streams_catalog.
inline constexpr const char* kStatementJournal = "ddl_statement";
inline constexpr const char* kRowJournal = "resent_row";

// The tag of the rows that an extension's script writes. No capture takes them: the script runs again at the far end.
inline constexpr std::string_view kScriptTag = "pg_streams: extension script";

void log_statement(const Subject& subject, const format::DdlRecord& record);

// Has the captures send every row of the table as an insert, an update of `columns` or a delete; or else a truncate.
void log_rows(Relation table, format::Command command, const std::set<AttrNumber>& columns);

}  // namespace streams::ddl
