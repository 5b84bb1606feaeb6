// DDL that changes what a table's rows mean without locking the table, such as the rename of a schema or an enum value.
//
// A row is captured under the definitions of the moment when it was written, and applied under those of its commit. So
// such DDL must not commit while a transaction that has written an affected table is open. The same goes for a
// transaction that has run other DDL, whose text holds the old names.
//
// Writers must not queue behind the DDL, so it never queues for a lock on a table. It waits for the writers to end, and
// takes the tables, just for its commit, at a moment when nobody has them. If anyone waits for it meanwhile, it fails.
#pragma once

#include "ddl/subject.h"

namespace streams::ddl {

// Before any statement that travels. It may wait, so the names in the statement must be looked up again after it.
void order_with_open_writers(Node* command, std::span<const Subject> subjects);

}  // namespace streams::ddl
