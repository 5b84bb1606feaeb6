#pragma once

#include "pg/server.h"

namespace streams::runtime {

// Makes commits wake those who wait for them: captures always, and everyone after a change of configuration.
void install_commit_hook();

// Has this database's workers read the catalog again when the current transaction ends.
void announce_at_commit(Oid database = MyDatabaseId);

}  // namespace streams::runtime
