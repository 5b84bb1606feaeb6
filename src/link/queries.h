// What links ask of this database.
#pragma once

#include "pg/datum.h"

namespace streams::link::queries {

bool may_use_server(Oid role, Oid server);
double network_timeout_seconds(Oid server);

// The name as it will be stored. Throws if it is malformed or taken.
std::string new_link_name(std::string_view typed_name);

}  // namespace streams::link::queries
