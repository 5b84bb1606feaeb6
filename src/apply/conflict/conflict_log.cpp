#include "pg/server.h"

#include "apply/conflict/conflict_log.h"

#include "pg/catalog_access.h"
#include "pg/names.h"

namespace streams::apply {
namespace {

constexpr std::int64_t kKeptResolutions = 100'000;
constexpr std::int64_t kResolutionsPerPurge = 100;

}  // namespace

void log_resolution(const WritePolicy& policy, const core::Transaction& transaction, Oid table, const ShownRow& key,
                    const Resolution& resolution) {
  const core::TableName name = pg::name_of_table(table);
  with_catalog_rights([&] {
    const auto id = pg::query_value<std::int64_t>(
        R"(INSERT INTO streams_catalog.resolved_conflict (
               apply_name, source_database, source_transaction_id, source_commit_scn, schema_name, object_name,
               method_name, resolution_column, winner, key_values, old_values, new_values, local_values)
           VALUES ((SELECT name FROM streams_catalog.process WHERE process_id = $1), nullif($2, ''),
                   nullif($3, '0'), $4, $5, $6, $7, $8, $9, $10::jsonb, $11::jsonb, $12::jsonb, $13::jsonb)
           RETURNING conflict_id)",
        policy.apply_id, policy.source_database, cat(transaction.xid), transaction.commit_scn, name.schema, name.name,
        resolution.list->method_name, resolution.list->resolution_column, resolution.winner, key.as_json(),
        resolution.old_values, resolution.new_values, resolution.local_values);
    if (id % kResolutionsPerPurge != 0) return;
    // Another apply may be purging too, in a long transaction.
    pg::execute(R"(DELETE FROM streams_catalog.resolved_conflict WHERE conflict_id = ANY (ARRAY(
                       SELECT conflict_id FROM streams_catalog.resolved_conflict
                       WHERE conflict_id <= $1 FOR UPDATE SKIP LOCKED)))",
                id - kKeptResolutions);
  });
}

}  // namespace streams::apply
