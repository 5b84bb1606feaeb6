#pragma once

#include "apply/table/open_table.h"
#include "apply/settings/write_policy.h"
#include "format/lcr.h"

namespace streams::apply {

// Applies one change at the careful pace, under a snapshot of its own, and leaves no table open.
void apply_single_change(const core::Change& change, std::span<const core::TableName> names,
                         const core::Transaction& transaction, const WritePolicy& policy, DeferredWork& deferred);

}  // namespace streams::apply
