#include "pg/server.h"

#include "capture/partition_key.h"

#include "pg/partitions.h"
#include "rules/decoding_scope.h"

namespace streams::capture {

void describe_partition_key(Relation table, format::TableDefinition& definition) {
  if (!table->rd_rel->relispartition || definition.logs_whole_rows) return;
  const bool has_own_key = pg::call([&] {
    const Oid index = RelationGetReplicaIndex(table);
    return OidIsValid(index) && list_length(get_partition_ancestors(index)) + 1 < std::ssize(definition.lineage);
  });
  if (!has_own_key) return;
  const rules::DecodingScope decoding(false);
  definition.truncated =
      format::describe_truncate(definition, {.bounds = pg::partition_constraints_of(table)})->truncated;
  // They were too long for a batch.
  definition.truncated.has_other_values = definition.truncated.bounds.empty();
}

}  // namespace streams::capture
