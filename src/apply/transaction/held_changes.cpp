#include "pg/server.h"

#include "apply/transaction/held_changes.h"

#include "format/batch_pack.h"
#include "pg/memory.h"
#include "apply/queries.h"

namespace streams::apply {

std::int32_t load_of(std::int32_t apply_id, std::span<const format::TableName> lineage, std::int32_t ignored_load) {
  std::pair<std::int32_t, std::int32_t> nearest{INT_MAX, 0};
  for (const format::TableName& name : lineage) {
    for (const auto& [load_id, distance] : queries::loads_of(apply_id, name, ignored_load)) {
      nearest = std::min(nearest, {distance, load_id});
    }
  }
  return nearest.second;
}

void check_not_loading(std::int32_t apply_id, std::span<const format::TableName> lineage) {
  if (!queries::is_loading(load_of(apply_id, lineage, 0))) return;
  throw Failure(sqlstate::kObjectInUse, cat("table ", lineage.back(), " is being copied"),
                "Wait for that with streams_adm.wait_for_sync at the source, and retry the transaction.");
}

bool hold(std::int32_t load_id, const queue::SubscriptionRow& lane, const format::Change& change,
          const format::Transaction& transaction) {
  format::BatchPacker packer(transaction);
  packer.add(change);
  const pg::Arena memory;
  const pg::MemoryScope scope(memory);
  return queries::hold_change(load_id, transaction.commit_scn, lane.lane_id, lane.start_scn, packer.finish());
}

}  // namespace streams::apply
