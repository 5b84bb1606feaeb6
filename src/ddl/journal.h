// How DDL gets into WAL: as rows of two tables that only the extension can write. Each row is deleted at once, since
// only its trace counts. So it has its place in the transaction, and a rollback takes it along.
#pragma once

#include "format/ddl_record.h"
#include "ddl/subject.h"

namespace streams::ddl {

// The tables' names in streams_catalog.
inline constexpr const char* kStatementJournal = "ddl_statement";
inline constexpr const char* kRowJournal = "resent_row";

// The tag of the rows that an extension's script writes. No capture takes them: the script runs again at the far end.
inline constexpr std::string_view kScriptTag = "pg_streams: extension script";

void log_statement(const Subject& subject, const core::DdlRecord& record);

// Has the captures send every row of the table as an insert, an update of `columns` or a delete; or else a truncate.
void log_rows(Relation table, core::Command command, const std::set<AttrNumber>& columns);

}  // namespace streams::ddl
