#pragma once

#include "pg/hooks.h"

namespace streams::ddl {

// The utility step that records a statement for the captures, around running it.
void record_statement(const pg::UtilityCall& utility);

}  // namespace streams::ddl
