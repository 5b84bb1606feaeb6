// What pg_repack makes while it works: a schema of work tables, a trigger, and copies of indexes. It is maintenance of
// one database, so none of it travels. Use all of this inside pg::call.
#pragma once

#include "pg/commands.h"

namespace streams::ddl {

// It also works during decoding.
bool is_work_schema(Oid schema);

// Whether a trigger or an index of that name on the table is, or will be, pg_repack's.
bool is_work_on_table(Oid table, const char* name);

}  // namespace streams::ddl
