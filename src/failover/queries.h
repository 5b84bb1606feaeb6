// A source's failover, as the manager sees it. failover.sql has the problem and the invariants.
#pragma once

#include "runtime/registry.h"

namespace streams::failover {

// If this is a promoted standby that was ready, makes the configuration its own. Call it in a transaction that has not
// written, with the extension locked.
void take_over();

// Publishes the list of standbys, and marks this database's slots for the server's synchronization. Returns whether
// this is a promoted standby that has not taken over, and may yet.
bool follow_standbys(runtime::DatabaseState& database);

}  // namespace streams::failover
