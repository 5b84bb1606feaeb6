#include "pg/server.h"

#include "capture/truncated_rows.h"

#include "pg/partitions.h"
#include "rules/decoding_scope.h"

namespace streams::capture {

std::shared_ptr<const format::Table> describe_truncate(Relation table, const format::TableDefinition& description,
                                                       Emptying emptying) {
  const rules::DecodingScope decoding(false);
  const bool is_resync = emptying == Emptying::Resync;
  const auto [has_gaps, count] = pg::partitioning_of(table);
  // A resync also takes the rows of partitions that the source has dropped.
  return format::describe_truncate(description, {.bounds = pg::partition_constraints_of(table),
                                                 .parts = count + (has_gaps && !is_resync ? 1 : 0),
                                                 .is_reload = emptying != Emptying::Truncate,
                                                 .is_for_copy = is_resync});
}

}  // namespace streams::capture
