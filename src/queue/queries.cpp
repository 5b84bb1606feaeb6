#include "pg/server.h"

#include "queue/queries.h"

#include "pg/query.h"

namespace streams::queue::queries {

std::vector<LaneRow> lanes() {
  return pg::query<&LaneRow::id, &LaneRow::incarnation, &LaneRow::queue_id, &LaneRow::is_received, &LaneRow::floor_scn,
                   &LaneRow::stored_scn, &LaneRow::stored_end, &LaneRow::stored_bytes>(
      R"(SELECT lane_id, incarnation, queue_id, is_received, floor_scn, stored_scn, stored_end, stored_bytes
         FROM streams_catalog.lane_outline)");
}

std::vector<SubscriptionRow> subscriptions(std::optional<std::int32_t> process_id) {
  using Row = SubscriptionRow;
  return pg::query<&Row::lane_id, &Row::incarnation, &Row::source_database, &Row::start_scn, &Row::scn,
                   &Row::process_id>(
      R"(SELECT lane_id, incarnation, source_database, start_scn, scn, process_id
         FROM streams_catalog.subscription JOIN streams_catalog.lane USING (lane_id)
         WHERE process_id = coalesce($1, process_id) ORDER BY lane_id)",
      process_id);
}

void subscribe_missing() {
  pg::execute("SELECT streams_catalog.retry_on_lock_wait('streams_catalog.subscribe_missing')");
}

void empty_lane(std::int64_t incarnation) {
  pg::execute("SELECT streams_catalog.retry_on_lock_wait('streams_catalog.empty_lane', $1::text)", incarnation);
}

std::uint64_t stored_bytes(std::int32_t lane_id) {
  return pg::query_value<std::uint64_t>("SELECT stored_bytes FROM streams_catalog.lane_outline WHERE lane_id = $1",
                                        lane_id);
}

void store_batch(std::int32_t lane_id, Bookmark place, const format::BatchHeader& header, std::string_view batch) {
  pg::execute("INSERT INTO streams_catalog.stored_batch VALUES ($1, $2, $3, $4, $5, $6)", lane_id, place.offset,
              header.end_scn, place.scn, pg::Bytes{batch}, static_cast<std::int32_t>(header.change_count));
}

std::vector<StoredBatch> stored_batches(std::int32_t lane_id, Bookmark from, std::uint64_t end_offset) {
  return pg::query<&StoredBatch::offset, &StoredBatch::bytes>(
      R"(SELECT log_offset, batch FROM streams_catalog.stored_batch
         WHERE lane_id = $1 AND log_offset >= $2 AND log_offset < $3 AND end_scn > $4 ORDER BY log_offset LIMIT 32)",
      lane_id, from.offset, end_offset, from.scn);
}

std::int64_t trim_queue_table(std::int32_t lane_id, Scn released_scn, std::int32_t most) {
  return pg::query_value<std::int64_t>("SELECT streams_catalog.trim_queue_table($1, $2, $3)", lane_id, released_scn,
                                       most);
}

}  // namespace streams::queue::queries
