// Changes to a parsed statement that make it do here what it did at the source. For use inside pg::call.
#pragma once

#include "format/ddl_record.h"
#include "pg/commands.h"

namespace streams::ddl {

// The partition that a statement makes or attaches, and where it holds the bound. Both are null for any other.
struct PartitionClause {
  const RangeVar* table = nullptr;
  PartitionBoundSpec** bound = nullptr;
};
PartitionClause partition_clause_of(Node* command);

bool sets_default(const AlterTableStmt& statement, std::string_view column);

bool is_about_database(Node* command);
// Makes a statement that is about the source's database be about this one.
void name_own_database(Node* command);

// Returns a statement to run right after it, or null.
Node* adapt(Node* command, const format::DdlRecord& record);

}  // namespace streams::ddl
