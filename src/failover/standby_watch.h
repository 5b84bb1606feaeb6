// What the launcher does on a standby, until that is promoted.
#pragma once

namespace streams::failover {

// Tells the primary which of our slots are usable here, and drops those that are left from a time as the primary.
// Returns once this server is a primary.
void watch_while_standby();

}  // namespace streams::failover
