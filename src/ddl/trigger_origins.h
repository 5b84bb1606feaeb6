#pragma once

#include "pg/guard.h"

namespace streams::ddl {

// The object access step that keeps streams_catalog.trigger_property in line with created, renamed and dropped
// triggers.
void follow_triggers(ObjectAccessType access, Oid catalog, Oid object, int column, void* argument);

}  // namespace streams::ddl
