// The statements that write rows at the far end. Each takes an array for every value that it needs of a row.
//
// A statement for *many* rows answers with their count, which shows that one was missing, but not which. One for a
// *single* row says what it has found. That kind also serves where no unique key finds the row, or the key changes.
#pragma once

#include "pg/server.h"

#include "apply/remote/far_table.h"

namespace streams::apply::remote {

std::string statement_for(const FarTable& table, const Shape& shape);

// The answer of an update or a delete of a single row.
struct Finding {
  explicit Finding(std::string_view answer);

  int found = 0;
  bool is_done = false;
  std::string differing_columns;
  // "(id)=(1)", unless all is well.
  std::string key;
};

}  // namespace streams::apply::remote
