// The SQL by which lanes are read from the catalog, and batches go to and from the queue table.
#pragma once

#include "queue/queue_pool.h"
#include "pg/datum.h"

namespace streams::queue::queries {

struct LaneRow {
  std::int32_t id = 0;
  std::int64_t incarnation = 0;
  std::int32_t queue_id = 0;
  bool is_received = false;
  Scn floor_scn = kNoScn;
  // The queue table's part of the lane.
  Scn stored_scn = kNoScn;
  std::uint64_t stored_end = 0;
  std::uint64_t stored_bytes = 0;
};

struct SubscriptionRow {
  std::int32_t lane_id = 0;
  std::int64_t incarnation = 0;
  std::string source_database;
  // The subscriber never got what committed up to here.
  Scn start_scn = kNoScn;
  Scn scn = kNoScn;
  std::int32_t process_id = 0;
};

struct StoredBatch {
  std::uint64_t offset = 0;
  std::string bytes;
};

std::vector<LaneRow> lanes();

// Those of one process, or of all.
std::vector<SubscriptionRow> subscriptions(std::optional<std::int32_t> process_id);

void subscribe_missing();

// Its publisher then fills it again.
void empty_lane(std::int64_t incarnation);

std::uint64_t stored_bytes(std::int32_t lane_id);
void store_batch(std::int32_t lane_id, Bookmark place, const format::BatchHeader& header, std::string_view batch);

// The first few batches after `from` that begin before `end_offset`.
std::vector<StoredBatch> stored_batches(std::int32_t lane_id, Bookmark from, std::uint64_t end_offset);

// Returns how many batches it has deleted.
std::int64_t trim_queue_table(std::int32_t lane_id, Scn released_scn, std::int32_t most);

}  // namespace streams::queue::queries
