// While a table is being copied, its changes wait in streams_catalog.held_change, and the other tables' flow on.
#pragma once

#include "queue/subscription.h"

#include "format/lcr.h"

namespace streams::apply {

// The load that is filling the table, apart from `ignored_load`; zero if there is none.
std::int32_t load_of(std::int32_t apply_id, std::span<const format::TableName> lineage, std::int32_t ignored_load);

// A retry must not write to rows that a copy is about to replace.
void check_not_loading(std::int32_t apply_id, std::span<const format::TableName> lineage);

// False if the load has ended meanwhile, and the change is to be applied after all.
bool hold(std::int32_t load_id, const queue::SubscriptionRow& lane, const format::Change& change,
          const format::Transaction& transaction);

}  // namespace streams::apply
