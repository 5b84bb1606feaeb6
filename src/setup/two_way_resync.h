#pragma once

#include "setup/set_up.h"

namespace streams::setup {

// Before a resync's snapshot. If the table is replicated both ways, waits until this database has what was written to
// it at the destination. setup/two_way_resync.sql says why.
void await_destinations_writes(SetUp& set_up, std::int32_t operation_id);

}  // namespace streams::setup
