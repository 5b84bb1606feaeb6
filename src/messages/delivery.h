// A heartbeat on its way. It looks like an insert into a table of a name that no capture sends otherwise, but no
// rule judges it and no table of that name is written.
#pragma once

#include "format/lcr.h"
#include "pg/guard.h"

namespace streams::heartbeat {

// The description that every beat travels with. Its columns hold the milliseconds until the next beat, and the values
// of sequences in a beat that is sent for their sake.
const core::Table& beat_table();

inline bool is_beat(const core::TableDefinition& table) { return table.lineage == beat_table().lineage; }

// Notes that a beat has reached an apply or a propagation, in the current transaction if there is one.
void record_arrival(std::int32_t process_id, const std::string& source_database, const core::Change& beat,
                    const core::Transaction& transaction);

}  // namespace streams::heartbeat
