// What the code for DDL asks of streams_catalog, on behalf of any user.
#pragma once

#include "apply/catalog_access.h"
#include "core/lcr.h"

namespace streams::ddl {

struct Subject;

using apply::with_catalog_rights;

// A plain server call. Null if the extension is not installed.
Relation open_own_table(const char* name, LOCKMODE lock);

// These three answer as of now, whatever the transaction's snapshot. A rule with a condition counts as if it might
// choose anything that it covers.
bool has_captures();
bool is_ddl_captured(const Subject& subject);
bool are_rows_captured(const Subject& subject);
bool has_ddl_rules();

}  // namespace streams::ddl
