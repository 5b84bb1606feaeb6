// While a table is being copied, its changes wait in streams_catalog.held_change, and the other tables' flow on.
#pragma once

#include "queue/subscription.h"

#include "format/lcr.h"

namespace streams::apply {

// The load that is filling the table, apart from `ignored_load`; zero if there is none.
std::int32_t load_of(std::int32_t apply_id, std::span<const core::TableName> lineage, std::int32_t ignored_load);

// A retry must not write to rows that a copy is about to replace.
void check_not_loading(std::int32_t apply_id, std::span<const core::TableName> lineage);

// Whether the table's instantiation SCN holds only for its rows, and not for its definition.
bool has_scn_of_resync(std::int32_t apply_id, const core::TableName& table);

// False if the load has ended meanwhile, and the change is to be applied after all.
bool hold(std::int32_t load_id, const queue::SubscriptionRow& lane, const core::Change& change,
          const core::Transaction& transaction);

}  // namespace streams::apply
