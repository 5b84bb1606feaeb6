// The manager's SQL.
#pragma once

#include "pg/datum.h"

namespace streams::launcher::queries {

struct WantedProcess {
  std::int32_t id = 0;
  // Such as "capture".
  std::string role;
  pg::Time status_change_time{};
  pg::Time retry_time{};
  // Whether it waits for another server, which a caller may know to be back.
  bool may_be_urged = false;
};

std::vector<WantedProcess> wanted_processes();
pg::Time status_change_time(std::int32_t process_id);
bool has_configuration();

// Stops the processes of a restored or cloned database.
void disable_copies();

// Returns whether an ended lane still waits for its subscribers.
bool close_ended_lanes();

void note_server_start();

// Heartbeats, sequences, checkpoints and the expiry of builds. Returns the milliseconds until more is due.
std::optional<std::int64_t> run_capture_jobs();

// This database's slots that no process is using.
std::vector<std::string> idle_slots();

// Those that belong to a capture or a build.
std::vector<std::string> owned_slots();

// Ends the database's workers and receivers, without waiting for them.
void terminate_our_backends(Oid database);

}  // namespace streams::launcher::queries
