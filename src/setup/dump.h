#pragma once

#include "pg/guard.h"
#include "setup/queries.h"

namespace streams::setup {

// The database's definitions as of the transaction's snapshot, without the operation's unwanted tables, as JSON for
// streams_catalog.dump_entry. pg_dump logs in as the route's owner.
std::string dump_definitions(std::int32_t operation_id, const queries::Route& route);

}  // namespace streams::setup
