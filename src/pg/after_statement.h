// Work that an object access hook leaves for the end of the statement, when the catalog is consistent again.
#pragma once

#include "pg/guard.h"

namespace streams::pg {

void install_statement_hook();

// Runs the work once the present utility statement has succeeded.
void after_statement(std::function<void()> work);

}  // namespace streams::pg
