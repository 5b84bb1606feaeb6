// What new facts of a source's tables, and a TRUNCATE of some, mean for the stream.
#pragma once

#include "pg/server.h"

#include "capture/downstream/source_catalog.h"
#include "format/ddl_record.h"

namespace streams::capture::downstream {

using Description = std::shared_ptr<const format::Table>;

struct TableChanges {
  // The descriptions of the table events, in the order in which they are to be sent.
  std::vector<Description> events;
  // Whether a table has come, gone or been changed in a way that the stream shows.
  bool is_visible = false;
  // The columns that got values which the catalog does not tell, and those that got one literal.
  std::set<std::string> computed_columns;
  std::map<std::string, std::string> backfills;
  // A table that has left its partitioned table.
  format::TableName detached;
};

// Makes the facts part of a transaction's changes to the catalog. After a replicated statement, a table keeps its
// former names for the rules. Needs a transaction.
TableChanges take_facts(std::int32_t capture_id, SourceCatalog& catalog, SourceCatalog::Changes& changes,
                        TransactionId subtransaction, const std::string& facts_by_id, Scn scn, bool is_replicated);
// The same for a replicated statement, if it renames or drops a schema.
void take_schema_name(SourceCatalog& catalog, SourceCatalog::Changes& changes, TransactionId subtransaction,
                      const format::DdlRecord& record);

// pgoutput names only the tables that hold rows. This gives the partitioned tables of which it has named them all.
std::vector<const Facts*> wholly_truncated(const SourceCatalog& catalog, std::span<const std::uint32_t> tables);
// `description` is the one that the table's rows use. `rows` lacks the bounds and the parts.
Description describe_truncate(const SourceCatalog& catalog, const Facts& table, format::TableDefinition description,
                              format::TruncatedRows rows = {});

}  // namespace streams::capture::downstream
