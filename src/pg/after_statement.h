// Work that an object access hook leaves for the end of the statement, when the catalog is consistent again.
#pragma once

#include "pg/guard.h"
#include "pg/hooks.h"

namespace streams::pg {

// The utility step that runs such work.
void run_work_after(const UtilityCall& utility);
void register_after_statement_callbacks();

// Runs the work once the present utility statement has succeeded.
void after_statement(std::function<void()> work);

}  // namespace streams::pg
