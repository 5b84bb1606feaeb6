// The standbys that may take this database over: see failover/failover.sql. Whatever another database has heard from
// here, a promoted one must have too. So changes, acknowledgements and requests wait until they have flushed it.
#pragma once

#include <functional>
#include <span>
#include <string>

#include "base/scn.h"

namespace streams::runtime {

struct Standby {
  std::string slot_name;
  // If not, it counts only while it is connected.
  bool is_awaited = false;
};

struct DatabaseState;

// The manager's job.
void publish_standbys(DatabaseState& database, std::span<const Standby> standbys);

bool has_standbys();

// The lesser of `position` and how much WAL all the standbys have flushed.
LocalLsn within_standbys(LocalLsn position);

// Returns once they have all the WAL written so far. Calls `meanwhile` about once a second.
void await_standbys(const std::function<void()>& meanwhile = [] {});

}  // namespace streams::runtime
