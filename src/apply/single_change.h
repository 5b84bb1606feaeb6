#pragma once

#include "apply/open_table.h"
#include "apply/write_policy.h"
#include "core/lcr.h"

namespace streams::apply {

// Applies one change at the careful pace, under a snapshot of its own, and leaves no table open.
void apply_single_change(const core::Change& change, std::span<const core::TableName> names,
                         const core::Transaction& transaction, const WritePolicy& policy, DeferredWork& deferred);

}  // namespace streams::apply
