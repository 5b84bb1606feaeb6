#pragma once

#include "pg/guard.h"
#include "setup/queries.h"
#include "setup/set_up.h"

namespace streams::setup {

// The database's definitions as of the transaction's snapshot, without the operation's unwanted tables, as JSON for
// streams_catalog.dump_entry. pg_dump logs in as the route's owner, or else runs at the destination, over its link
// back.
std::string dump_definitions(SetUp& set_up, std::int32_t operation_id);

}  // namespace streams::setup
