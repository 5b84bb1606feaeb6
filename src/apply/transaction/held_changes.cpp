#include "pg/server.h"

#include "apply/transaction/held_changes.h"

#include "format/batch_pack.h"
#include "pg/memory.h"
#include "pg/query.h"

namespace streams::apply {

std::int32_t load_of(std::int32_t apply_id, std::span<const core::TableName> lineage, std::int32_t ignored_load) {
  std::pair<std::int32_t, std::int32_t> nearest{INT_MAX, 0};
  for (const core::TableName& name : lineage) {
    for (const auto& [load_id, distance] : pg::query<std::int32_t, std::int32_t>(
             "SELECT * FROM streams_catalog.load_of($1, $2, $3, $4)", apply_id, name.schema, name.name, ignored_load)) {
      nearest = std::min(nearest, {distance, load_id});
    }
  }
  return nearest.second;
}

void check_not_loading(std::int32_t apply_id, std::span<const core::TableName> lineage) {
  if (!pg::query_value<bool>("SELECT state = 'LOADING' FROM streams_catalog.load WHERE load_id = $1",
                             load_of(apply_id, lineage, 0))) {
    return;
  }
  throw Failure(sqlstate::kObjectInUse, cat("table ", lineage.back(), " is being copied"),
                "Wait for that with streams_adm.wait_for_sync at the source, and retry the transaction.");
}

bool has_scn_of_resync(std::int32_t apply_id, const core::TableName& table) {
  return pg::query_value<bool>(
      R"(SELECT keeps_definition FROM streams_catalog.load JOIN streams_catalog.apply ON process_id = apply_id
         JOIN streams_catalog.instantiation USING (source_database, schema_name, object_name, scn)
         WHERE (apply_id, schema_name, object_name) = ($1, $2, $3))",
      apply_id, table.schema, table.name);
}

bool hold(std::int32_t load_id, const queue::SubscriptionRow& lane, const core::Change& change,
          const core::Transaction& transaction) {
  core::BatchPacker packer(transaction);
  packer.add(change);
  const pg::Arena memory;
  const pg::MemoryScope scope(memory);
  return pg::query_value<bool>("SELECT streams_catalog.hold_change($1, $2, $3, $4, $5)", load_id,
                               transaction.commit_scn, lane.lane_id, lane.start_scn, pg::Bytes{packer.finish()});
}

}  // namespace streams::apply
