#include "pg/server.h"

#include "capture/queries.h"

#include "pg/query.h"

namespace streams::capture::queries {

CaptureRow capture(std::int32_t capture_id) {
  using Row = CaptureRow;
  return pg::query_row<&Row::source_database, &Row::stream_id, &Row::first_scn, &Row::source_slot, &Row::slot_name,
                       &Row::serial_until>(
             R"(SELECT source_database, stream_id, first_scn, source_slot, streams_catalog.slot_name($1), end_scn
                FROM streams_catalog.capture LEFT JOIN streams_catalog.lone_stretch USING (process_id)
                WHERE process_id = $1)",
             capture_id)
      .value_or(Row{});
}

std::optional<CaptureLane> lane(std::int32_t capture_id) {
  return pg::query_row<&CaptureLane::incarnation, &CaptureLane::system_id, &CaptureLane::retained_from>(
      R"(SELECT incarnation, system_id, CASE WHEN retention > '0' THEN first_scn END
         FROM streams_catalog.capture JOIN streams_catalog.lane ON capture_id = process_id WHERE process_id = $1)",
      capture_id);
}

std::vector<std::string> slots_of_clones(std::int32_t capture_id) {
  return pg::query_column<std::string>(
      "SELECT streams_catalog.slot_name(process_id) FROM streams_catalog.capture WHERE parent_id = $1", capture_id);
}

void set_serial_until(std::int32_t capture_id, Scn scn) {
  pg::execute(R"(INSERT INTO streams_catalog.lone_stretch VALUES ($1, $2)
                 ON CONFLICT (process_id) DO UPDATE SET end_scn = $2)",
              capture_id, scn);
}

void store_rule_failure(std::int32_t capture_id, std::int32_t rule_id, Scn scn) {
  pg::execute("SELECT streams_catalog.store_rule_failure($1, $2, $3)", capture_id, rule_id, scn);
}

bool is_downstream(std::int32_t capture_id) {
  return pg::query_value<bool>("SELECT streams_catalog.is_downstream($1)", capture_id);
}

void record_start_point(std::int32_t capture_id, Scn first_scn, std::uint64_t system_id, std::int64_t timeline) {
  pg::execute(R"(SELECT streams_catalog.retry_on_lock_wait('streams_catalog.record_start_point',
                                                           $1::text, $2::text, $3::text, $4::text))",
              capture_id, first_scn, system_id, timeline);
}

bool is_upgrade_between(std::int32_t capture_id, Scn from, Scn to) {
  return pg::query_value<bool>(
      "SELECT drained_scn <= $2 AND resumed_scn >= $3 FROM streams_catalog.capture WHERE process_id = $1", capture_id,
      from, to);
}

std::optional<Slot> slot(const std::string& name) {
  return pg::query_row<&Slot::is_lost, &Slot::confirmed>(
      R"(SELECT wal_status = 'lost' OR restart_lsn IS NULL, confirmed_flush_lsn FROM pg_replication_slots
         WHERE slot_name = $1 AND plugin = 'pg_streams' AND database = current_database())",
      name);
}

Scn copy_slot(const std::string& original, const std::string& copy) {
  return pg::query_value<Scn>("SELECT streams_catalog.copy_slot($1, $2)", original, copy);
}

void copy_slot_temporarily(const std::string& original, const std::string& copy) {
  pg::execute("SELECT pg_copy_logical_replication_slot($1::name, $2::name, temporary => true)", original, copy);
}

std::int64_t spare_slots() { return pg::query_value<std::int64_t>("SELECT streams_catalog.spare_slots()"); }

std::string role_name(Oid role) { return pg::query_value<std::string>("SELECT pg_get_userbyid($1)", role); }

std::vector<Oid> all_tables() { return pg::query_column<Oid>("SELECT oid FROM pg_class WHERE relkind IN ('r', 'p')"); }

}  // namespace streams::capture::queries
