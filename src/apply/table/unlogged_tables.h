#pragma once

#include "pg/hooks.h"

namespace streams::apply {

// Refuses ALTER TABLE ... SET UNLOGGED of a table that an apply writes to. A crash would empty the table but leave the
// apply's position, so the rows would never come again.
void refuse_set_unlogged(const pg::UtilityCall& utility);

}  // namespace streams::apply
