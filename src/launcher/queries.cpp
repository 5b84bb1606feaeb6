#include "pg/server.h"

#include "launcher/queries.h"

#include "pg/catalog_access.h"

namespace streams::launcher::queries {

std::vector<WantedProcess> wanted_processes() {
  using Row = WantedProcess;
  return pg::query<&Row::id, &Row::role, &Row::status_change_time, &Row::retry_time, &Row::may_be_urged>(
      R"(SELECT process_id, lower(streams_type COLLATE "C"), status_change_time, retry_time,
                streams_type = 'PROPAGATION' OR sqlstate ~ '^(08|57P0[13])'
         FROM streams_catalog.wanted_process)");
}

pg::Time status_change_time(std::int32_t process_id) {
  return pg::query_value<pg::Time>("SELECT status_change_time FROM streams_catalog.process WHERE process_id = $1",
                                   process_id);
}

bool has_configuration() {
  return pg::query_value<bool>(
      R"(SELECT EXISTS (SELECT FROM streams_catalog.process) OR EXISTS (SELECT FROM streams_catalog.lane)
                OR EXISTS (SELECT FROM streams_catalog.build))");
}

void disable_copies() { pg::execute("SELECT streams_catalog.retry_on_lock_wait('streams_catalog.disable_copies')"); }

bool close_ended_lanes() {
  return pg::query_value<bool>(
      "SELECT streams_catalog.retry_on_lock_wait('streams_catalog.close_ended_lanes')::boolean");
}

void note_server_start() { pg::execute("SELECT streams_catalog.note_server_start()"); }

std::optional<std::int64_t> run_capture_jobs() {
  return pg::query_value<std::optional<std::int64_t>>("SELECT streams_catalog.run_capture_jobs()");
}

std::vector<std::string> idle_slots() {
  return pg::query_column<std::string>(
      R"(SELECT slot_name FROM pg_replication_slots
         WHERE datoid = $1 AND NOT active AND starts_with(slot_name, 'pg_streams_' || $1 || '_'))",
      MyDatabaseId);
}

std::vector<std::string> owned_slots() { return pg::query_column<std::string>("SELECT streams_catalog.owned_slots()"); }

void terminate_our_backends(Oid database) {
  pg::with_catalog_rights([&] {
    // The server would warn of a process that has left meanwhile.
    pg::set_in_scope("client_min_messages", "error");
    pg::execute("SELECT pg_stat_clear_snapshot()");
    pg::execute(
        R"(SELECT pg_terminate_backend(pid) FROM pg_stat_activity
           WHERE datid = $1 AND pid <> pg_backend_pid()
             AND (starts_with(backend_type, 'pg_streams ') OR starts_with(application_name, 'pg_streams receiver ')))",
        database);
  });
}

}  // namespace streams::launcher::queries
