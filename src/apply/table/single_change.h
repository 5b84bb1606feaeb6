#pragma once

#include "apply/table/open_table.h"
#include "apply/settings/write_policy.h"
#include "format/lcr.h"

namespace streams::apply {

// Applies one change, under a snapshot of its own, and leaves no table open.
void apply_single_change(const format::Change& change, std::span<const format::TableName> names,
                         const format::Transaction& transaction, const WritePolicy& policy, DeferredWork& deferred);

}  // namespace streams::apply
