#pragma once

#include "pg/guard.h"

namespace streams::apply {

// Writes a queued transaction's changes as the user, in the current transaction. `procedure` may rewrite each.
void run_retry(std::int64_t error_id, Oid user, Oid procedure = InvalidOid);

}  // namespace streams::apply
