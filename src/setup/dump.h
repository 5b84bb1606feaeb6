#pragma once

#include "pg/guard.h"
#include "setup/queries.h"
#include "setup/set_up.h"

namespace streams::setup {

// The source's definitions, without the operation's unwanted tables, as JSON for streams_catalog.dump_entry. For this
// database, pg_dump logs in as the route's owner, or else runs at the destination, over its link back. `snapshot` is
// CopySnapshot::exported_name.
std::string dump_definitions(SetUp& set_up, std::int32_t operation_id, const std::string& snapshot);

}  // namespace streams::setup
