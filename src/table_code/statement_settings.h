#pragma once

#include "pg/guard.h"

namespace streams::table_code {

// As SPI_execute, for our own text that may run the code of the tables that it names. The text is parsed under the
// present settings. A definition or a TRUNCATE then runs under the tables' code settings, and a query only with their
// path, so that its conditions keep their meaning. Call it inside a run_as.
int execute_with_code_settings(const char* sql);

}  // namespace streams::table_code
