#include "pg/server.h"

#include "propagation/job.h"

#include "pg/function.h"
#include "pg/identity.h"
#include "pg/query.h"
#include "propagation/queries.h"

namespace streams::propagation {
namespace {

std::optional<std::int64_t> microseconds_of(std::optional<pg::Time> time) {
  return time ? std::optional(time->microseconds) : std::nullopt;
}

}  // namespace

void Job::reload() {
  schedule_ = {};
  const std::optional<queries::JobRow> row = queries::job(process_id_);
  if (!row) return;
  job_id_ = row->id;
  schedule_ = {row->is_enabled, microseconds_of(row->window_start), row->duration_microseconds};
}

bool Job::is_open() {
  verdict_ = judge(schedule_, GetCurrentTimestamp());
  if (verdict_.phase == JobPhase::Over) {
    choose_next_window();
    verdict_ = judge(schedule_, GetCurrentTimestamp());
  }
  return verdict_.phase == JobPhase::Open;
}

void Job::choose_next_window() {
  pg::in_transaction([&] {
    if (const auto ended = queries::end_window(job_id_, pg::Time{*schedule_.window_start})) {
      const auto start = next_window_start(microseconds_of(ended->next_time), GetCurrentTimestamp());
      queries::set_window_start(job_id_, pg::Time{start.value_or(0)});
    }
    reload();
  });
}

pg::Milliseconds Job::time_left(pg::Milliseconds limit) const {
  if (verdict_.phase == JobPhase::Over) return {};
  if (!verdict_.until) return limit;
  const std::chrono::microseconds left(*verdict_.until - GetCurrentTimestamp());
  return std::min(limit, std::chrono::ceil<pg::Milliseconds>(left));
}

STREAMS_FUNCTION(retry_delay) {
  return Float8GetDatum(retry_delay(PG_GETARG_INT32(0), PG_GETARG_FLOAT8(1), PG_GETARG_FLOAT8(2)));
}

// query_time(query, role, time_zone): the one timestamptz that a query gives, which holds that role's own text.
STREAMS_FUNCTION(query_time) {
  const std::string query(pg::text_argument(fcinfo, 0));
  const std::string time_zone(pg::text_argument(fcinfo, 2));
  Datum time = 0;
  pg::run_as(PG_GETARG_OID(1), [&] {
    pg::set_in_scope("search_path", pg::kFixedSearchPath);
    pg::set_in_scope("timezone", time_zone.c_str());
    time = pg::call([&] {
      SPI_connect();
      SPIPlanPtr plan = SPI_prepare(query.c_str(), 0, nullptr);
      if (!SPI_is_cursor_plan(plan) || SPI_execute_plan(plan, nullptr, nullptr, true, 2) != SPI_OK_SELECT ||
          SPI_processed != 1 || SPI_gettypeid(SPI_tuptable->tupdesc, 1) != TIMESTAMPTZOID) {
        ereport(ERROR, errcode(ERRCODE_SYNTAX_ERROR), errmsg("it is not one expression with one value"));
      }
      const Datum value = SPI_getbinval(SPI_tuptable->vals[0], SPI_tuptable->tupdesc, 1, &fcinfo->isnull);
      SPI_finish();
      return value;
    });
  });
  return time;
}

}  // namespace streams::propagation
