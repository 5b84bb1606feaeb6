#include "pg/server.h"

#include "runtime/queries.h"

#include "pg/query.h"

namespace streams::runtime::queries {

std::optional<Process> wanted_process(std::int32_t process_id) {
  return pg::query_row<&Process::name, &Process::queue_identity, &Process::user, &Process::failures, &Process::sqlstate,
                       &Process::status_change_time>(
      R"(SELECT name, queue_identity, run_as, failures, sqlstate, status_change_time
         FROM streams_catalog.wanted_process WHERE process_id = $1)",
      process_id);
}

std::vector<Parameter> parameters(std::int32_t process_id) {
  return pg::query<&Parameter::name, &Parameter::text, &Parameter::number>(
      "SELECT parameter, value, number FROM streams_catalog.parameter_value WHERE process_id = $1", process_id);
}

bool check_queue_use(std::int32_t process_id) {
  return pg::query_value<bool>("SELECT streams_catalog.check_queue_use($1)", process_id);
}

void clear_failures(std::int32_t process_id) { pg::execute("SELECT streams_catalog.clear_failures($1)", process_id); }

void record_failure(std::int32_t process_id, pg::Time status_change_time, const Failure& failure) {
  pg::execute("SELECT streams_catalog.record_failure($1, $2, $3, $4, $5, $6)", process_id, status_change_time,
              failure.sqlstate, failure.describe(), failure.oracle_number, failure.is_passing());
}

void disable(std::int32_t process_id, pg::Time status_change_time, const std::string& cause) {
  pg::execute(R"(UPDATE streams_catalog.process
                 SET status = 'DISABLED', status_change_time = clock_timestamp(), error_date = clock_timestamp(),
                     error_message = $3, error_number = NULL, sqlstate = NULL
                 WHERE process_id = $1 AND status_change_time = $2)",
              process_id, status_change_time, cause);
}

}  // namespace streams::runtime::queries
