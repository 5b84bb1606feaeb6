#include "pg/server.h"

#include "apply/table/row_failures.h"

#include "apply/mapping/oracle_numbers.h"
#include "base/text.h"

namespace streams::apply {

Failure missing_key() {
  return {sqlstate::kNotReady, "the change was logged with no key that could find its row",
          "Give the source table a primary key or REPLICA IDENTITY FULL. Then copy it again and set its "
          "instantiation SCN, since this change cannot be applied.",
          kMissingKey};
}

Failure missing_old_values(std::string_view table, std::string_view needed) {
  return {
      sqlstate::kNotReady, cat("the change to table ", table, " lacks the old ", needed),
      "At the source, call capture_adm.prepare_table_instantiation with supplemental_logging => 'all'. To apply the "
      "changes that were logged before that, remove this setting for a while.",
      kMissingKey};
}

Failure missing_row(std::string_view place) {
  return {sqlstate::kNoDataFound, cat("no row has ", place),
          "Insert the row as the source had it before this change, and retry the transaction.", kMissingRow};
}

Failure several_rows(std::string_view place, bool is_partition_unknown) {
  return {kTooManyRowsState, cat("several rows have ", place),
          is_partition_unknown
              ? "They may belong to different partitions at the source. Give those REPLICA IDENTITY FULL, and "
                "call streams_adm.resync_table. Once that has copied the table, retry the transaction."
              : "Remove the duplicates, or set the apply's parameter allow_duplicate_rows, and retry the "
                "transaction.",
          kSeveralRows};
}

Failure old_values_differ(std::string_view place, std::string_view columns, bool may_have_handler) {
  return {kOldValuesDifferState, cat("the row with ", place, " differs from the source's old row in (", columns, ")"),
          cat("Give the row the source's old values, ", may_have_handler ? "or set a handler, " : "",
              "and retry the transaction."),
          kOldValuesDiffer};
}

}  // namespace streams::apply
