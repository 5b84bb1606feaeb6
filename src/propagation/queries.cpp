#include "pg/server.h"

#include "propagation/queries.h"

#include "format/batch_format.h"
#include "pg/catalog_access.h"

namespace streams::propagation::queries {

std::optional<Sender> sender(std::int32_t propagation_id) {
  return pg::query_row<&Sender::name, &Sender::user, &Sender::link_name, &Sender::statistics_since>(
      R"(SELECT name, run_as, link_name, statistics_since
         FROM streams_catalog.process JOIN streams_catalog.propagation USING (process_id) WHERE process_id = $1)",
      propagation_id);
}

Oid find_link(const std::string& name) { return pg::query_value<Oid>("SELECT streams_catalog.find_link($1)", name); }

std::optional<JobRow> job(std::int32_t propagation_id) {
  return pg::query_row<&JobRow::id, &JobRow::is_enabled, &JobRow::window_start, &JobRow::duration_microseconds>(
      R"(SELECT job_id, job.state = 'ENABLED', window_start, (duration * 1000000)::bigint
         FROM streams_catalog.job JOIN streams_catalog.propagation USING (job_id) WHERE process_id = $1)",
      propagation_id);
}

std::optional<EndedWindow> end_window(std::int32_t job_id, pg::Time window_start) {
  return pg::query_row<&EndedWindow::next_time>("SELECT * FROM streams_catalog.end_window($1, $2)", job_id,
                                                window_start);
}

void set_window_start(std::int32_t job_id, pg::Time start) {
  pg::execute("UPDATE streams_catalog.job SET window_start = $2 WHERE job_id = $1", job_id, start);
}

std::string greeting(std::int32_t propagation_id, const std::string& more) {
  return pg::query_value<std::string>("SELECT streams_catalog.greeting($1, $2) || $3::jsonb", propagation_id,
                                      std::int32_t{format::kFormatVersion}, more);
}

Answer parse_answer(const std::string& json) {
  return pg::query<&Answer::format, &Answer::queue_identity, &Answer::position>(
             "SELECT * FROM jsonb_to_record($1::jsonb) AS (format int, queue text, scn pg_lsn)", json)
      .at(0);
}

std::string note_destination(std::int32_t propagation_id, const std::string& answer) {
  return pg::query_value<std::string>(
      "SELECT streams_catalog.retry_on_lock_wait('streams_catalog.note_destination', $1::text, $2)", propagation_id,
      answer);
}

std::string lane_request(std::int32_t lane_id, const std::string& queue_identity, Scn start, Scn copied) {
  return pg::query_value<std::string>(
      R"(SELECT request || jsonb_build_object('copied_scn', $5)
         FROM streams_catalog.describe_lane($1, $2::uuid, $3, $4) AS request)",
      lane_id, queue_identity, start, std::int64_t{GetWALInsertionTimeLine()}, copied);
}

std::string with_unknown_token(const std::string& request) {
  return pg::query_value<std::string>("SELECT streams_catalog.with_unknown_token($1::jsonb)", request);
}

Introduction introduction(std::int32_t propagation_id, const std::string& request) {
  return pg::query<&Introduction::json, &Introduction::token>(
             R"(SELECT streams_catalog.describe_sender($1)
                       || jsonb_build_object('history', jsonb_build_object('token', token)), token
                FROM streams_catalog.told_token($2::jsonb) AS token)",
             propagation_id, request)
      .at(0);
}

std::string history_token(std::int32_t lane_id) {
  return pg::query_value<std::string>(
      "SELECT streams_catalog.history_of(lane) ->> 'token' FROM streams_catalog.lane WHERE lane_id = $1", lane_id);
}

std::string streams(std::int32_t propagation_id) {
  return pg::query_value<std::string>("SELECT jsonb_build_object('streams', streams_catalog.list_streams($1))",
                                      propagation_id);
}

bool step_down(Oid user) { return pg::query_value<bool>("SELECT streams_catalog.step_down($1::regrole)", user); }

bool has_capture_here(std::int32_t lane_id) {
  return pg::query_value<bool>("SELECT capture_id IS NOT NULL FROM streams_catalog.lane WHERE lane_id = $1", lane_id);
}

Scn durable_position(std::int32_t lane_id) {
  return pg::query_value<Scn>(
      "SELECT greatest(floor_scn, stored_scn) FROM streams_catalog.lane_outline WHERE lane_id = $1", lane_id);
}

bool check_sender(std::int32_t lane_id, Oid role) {
  // The sender chooses the transaction that this runs in, and its snapshot may be from before a revoke.
  return pg::with_catalog_rights([&] {
    return pg::query_value<bool>(pg::as_of_now("SELECT streams_catalog.check_sender($1, $2)"), lane_id, role);
  });
}

}  // namespace streams::propagation::queries
