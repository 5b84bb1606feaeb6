#pragma once

#include "apply/conflict/conflict.h"
#include "apply/mapping/shown_row.h"
#include "apply/settings/write_policy.h"

namespace streams::apply {

// Adds a row to dba_apply_conflicts, in the transaction that applies the change, and drops the oldest.
void log_resolution(const WritePolicy& policy, const format::Transaction& transaction, Oid table, const ShownRow& key,
                    const Resolution& resolution);

}  // namespace streams::apply
