// Running a source's DDL at the far end of a link.
//
// ddl/adaptation.h changes a parsed statement so that it does what it did at the source. A link takes only text, so
// here the same changes are made to its words.
#pragma once

#include "pg/server.h"

#include "ddl/execution.h"
#include "link/joined_transaction.h"

namespace streams::apply::remote {

// One statement, or several that can join.
void execute_at_far_end(std::int32_t apply_id, link::JoinedTransaction& far,
                        std::span<const ddl::Statement> statements);

}  // namespace streams::apply::remote
