// Where a database's stamps come from. streams_catalog.writer has its number and its floor: see purge.sql.
#pragma once

#include "stamps/rule.h"

namespace streams::stamps {

// For a write of the application. No two are equal, and each is above the floor. Throws while the database is joining
// a group.
Stamp next_stamp();

}  // namespace streams::stamps
