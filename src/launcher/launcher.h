#pragma once

#include "pg/hooks.h"

namespace streams::launcher {

void register_launcher();

// These two steps make DROP EXTENSION, and commands that need a database to themselves, stop our workers instead of
// waiting for them.
void stop_workers_for_statement(const pg::UtilityCall& utility);
void stop_workers_for_drop(ObjectAccessType access, Oid catalog, Oid object, int column, void* argument);

}  // namespace streams::launcher
