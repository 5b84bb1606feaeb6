// Following the DDL of a database that has stamped tables. ddl.sql does the work: here it is found out which relations
// a statement has touched.
#pragma once

#include "pg/hooks.h"

namespace streams::group {

// A utility step. It must come before the one that records DDL, so that what it adds travels after the statement.
void watch_statement(const pg::UtilityCall& utility);

void watch_object(ObjectAccessType access, Oid catalog, Oid object, int column, void* argument);

// These keep a member's sequences on its own values after setval.
void install_sequence_hooks();

}  // namespace streams::group
