// The SQL that every worker runs.
#pragma once

#include "pg/datum.h"

namespace streams::runtime::queries {

struct Process {
  std::string name;
  std::string queue_identity;
  Oid user = InvalidOid;
  std::int32_t failures = 0;
  // Of the last failure.
  std::string sqlstate;
  pg::Time status_change_time{};
};

struct Parameter {
  std::string name;
  std::string text;
  double number = 0;
};

// Empty unless the process is to have a worker.
std::optional<Process> wanted_process(std::int32_t process_id);

std::vector<Parameter> parameters(std::int32_t process_id);

// Whether the process's queue is started. Throws if its user may not use that queue.
bool check_queue_use(std::int32_t process_id);

void clear_failures(std::int32_t process_id);

// `status_change_time` names the run that has ended, so that neither of these overrides a later start or stop.
void record_failure(std::int32_t process_id, pg::Time status_change_time, const Failure& failure);

void disable(std::int32_t process_id, pg::Time status_change_time, const std::string& cause);

}  // namespace streams::runtime::queries
