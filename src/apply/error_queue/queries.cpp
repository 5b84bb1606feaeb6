#include "pg/server.h"

#include "apply/error_queue/queries.h"

#include "pg/query.h"

namespace streams::apply::queries {

std::int64_t next_error_id() { return pg::query_value<std::int64_t>("SELECT nextval('streams_catalog.error_number')"); }

void block_table(std::int64_t error_id, std::int64_t table_hash, std::int64_t key_shape) {
  pg::execute("INSERT INTO streams_catalog.held_table VALUES ($1, $2, $3)", table_hash, key_shape, error_id);
}

void add_error_batch(std::int64_t error_id, std::int64_t first_message, std::int32_t part, std::string_view batch) {
  pg::execute("INSERT INTO streams_catalog.error_batch VALUES ($1, $2, $3, $4)", error_id, first_message, part,
              pg::Bytes{batch});
}

void add_error_segment(std::int64_t error_id, const ErrorSegment& segment, std::span<const std::int64_t> row_hashes) {
  pg::execute(R"(WITH blocked AS (INSERT INTO streams_catalog.held_row SELECT unnest($5), $1 ON CONFLICT DO NOTHING)
                 INSERT INTO streams_catalog.error_segment VALUES ($1, $2, $3, $4))",
              error_id, segment.first_message, segment.last_message, pg::Bytes{segment.sources}, row_hashes);
}

void add_error(const QueuedError& error, std::int64_t failed_message, const Failure& failure,
               const std::string& summary, bool stops_apply) {
  pg::execute(
      R"(SELECT streams_catalog.queue_error(
             ROW($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, nullif($11, 0), $12, $13, $14, clock_timestamp()), $15))",
      error.error_id, error.apply_id, error.lane_id, error.lane_start_scn, error.source_database, error.source_xid,
      error.commit_scn, error.commit_time, error.message_count, failed_message, failure.oracle_number, failure.sqlstate,
      failure.describe(), summary, stops_apply);
}

std::optional<QueuedError> queued_error(std::int64_t error_id) {
  using Row = QueuedError;
  return pg::query_row<&Row::error_id, &Row::apply_id, &Row::lane_id, &Row::lane_start_scn, &Row::source_database,
                       &Row::source_xid, &Row::commit_scn, &Row::commit_time, &Row::message_count>(
      R"(SELECT error_id, process_id, lane_id, lane_start_scn, source_database, source_xid, commit_scn, commit_time,
                message_count
         FROM streams_catalog.apply_error WHERE error_id = $1)",
      error_id);
}

std::optional<ErrorSegment> error_segment(std::int64_t error_id, std::int64_t message_number) {
  return pg::query_row<&ErrorSegment::first_message, &ErrorSegment::last_message, &ErrorSegment::sources>(
      R"(SELECT first_message, last_message, sources FROM streams_catalog.error_segment
         WHERE error_id = $1 AND first_message <= $2 ORDER BY first_message DESC LIMIT 1)",
      error_id, message_number);
}

std::string error_batch(std::int64_t error_id, std::int64_t first_message, std::int32_t part) {
  return pg::query_value<std::string>(
      "SELECT batch FROM streams_catalog.error_batch WHERE error_id = $1 AND first_message = $2 AND part = $3",
      error_id, first_message, part);
}

}  // namespace streams::apply::queries
