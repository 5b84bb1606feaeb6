// The expression that gives a column its value in the existing rows, and whether another database would get the same.
#pragma once

#include "format/ddl_record.h"
#include "pg/commands.h"

namespace streams::ddl {

struct ColumnExpression {
  // Before the statement runs, for one of its steps: ADD COLUMN, or ALTER COLUMN TYPE.
  static ColumnExpression of_new_column(const ColumnDef& definition, const char* text);
  static ColumnExpression of_conversion(Oid table, const AlterTableCmd& step, const char* text);

  std::string column;
  // False only if it is made of built-in immutable functions, and depends on no locale or OID.
  bool may_differ = false;
  // It is even likely to differ.
  bool is_mutable = false;
  // It is computed for each row, in a rewrite of the table.
  bool is_for_each_row = false;
  // A destination must not compute it for the source's rows: it writes, or reads what only this connection has.
  bool acts_locally = false;
  // A destination cannot even parse it.
  bool calls_temporary_function = false;
  // The application's own settings that it reads.
  format::DdlRecord::Pairs settings;
};

}  // namespace streams::ddl
