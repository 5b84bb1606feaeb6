// Telling a source's rows from the others in a table here, and deleting them.
#pragma once

#include "apply/table/open_table.h"
#include "format/lcr.h"

namespace streams::apply {

inline constexpr std::string_view kEveryRow = "true";

// Locks a table and its partitions, and returns their OIDs. The children of plain inheritance are tables of their own.
List* lock_tree(Oid table, LOCKMODE lock);

// These two take a SQL condition over the table's columns, and run as its owner. The second returns how many.
bool has_rows(Oid table, std::string_view condition = kEveryRow);
std::int64_t delete_rows(Oid table, std::string_view condition, DeferredWork& deferred);

// An expression over the table's columns that holds where all the terms do. They come from a sender, so it throws
// unless they call only what always gives the same result, and only code that the table's owner has reason to trust.
Node* expression_for(Oid table, std::span<const format::RowCondition> terms);

// The rows that a source's table has in a table here, which are about to go.
struct OwnRows {
  // expression_for(), as SQL.
  std::string sql_for(std::span<const format::RowCondition> terms) const;

  // Throws if a row that meets the condition may have come from elsewhere than this source.
  void refuse_if_shared(std::string_view condition, std::string_view source_database) const;

  [[noreturn]] void refuse(std::string_view cause, std::string_view prevention = {}) const;

  Oid table;
  format::TableName source_table;
  bool is_for_copy;
};

}  // namespace streams::apply
