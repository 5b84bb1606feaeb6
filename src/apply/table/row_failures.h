// The ways in which an update or a delete can miss its row. A `place` is such as "key (id)=(1) in table public.t".
#pragma once

#include "base/failure.h"
#include "format/lcr.h"

namespace streams::apply {

Failure missing_key();
// `needed` follows "lacks the old".
Failure missing_old_values(std::string_view table, std::string_view needed);
Failure missing_row(std::string_view place);
Failure several_rows(std::string_view place, bool is_partition_unknown);
Failure old_values_differ(std::string_view place, std::string_view columns, bool may_have_handler);

// Whether the source has logged what would find the row.
inline bool names_its_row(const format::Change& change) {
  return !change.old_row.empty() || change.table->columns.empty() ||
         (change.command == format::Command::Update && !change.table->logs_whole_rows);
}

}  // namespace streams::apply
