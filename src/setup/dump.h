#pragma once

#include "pg/guard.h"

namespace streams::instantiate {

// The database's definitions as of the transaction's snapshot, without the operation's unwanted tables, as JSON for
// streams_catalog.dump_entry. pg_dump logs in as the role.
std::string dump_definitions(std::int32_t operation_id, Oid role);

}  // namespace streams::instantiate
