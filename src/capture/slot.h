// A capture's replication slot, and the settings that it needs.
#pragma once

#include "runtime/worker.h"

namespace streams::capture {

// Throws, with the line to add, if a server setting rules out capturing.
void check_server_settings();

// Makes the slot of a new capture and records its first SCN. Unless it is a copy of another slot, this waits for
// all open transactions.
void make_start_point(const runtime::Worker& worker);

// Takes the slot for this process. Throws a gap unless it can deliver everything after `start`.
void acquire_slot(const runtime::Worker& worker, Scn start);

// The least SCN that one of the slots has confirmed. One that is near max_slot_wal_keep_size does not count, since a
// slot that waited for it would be lost with it.
Scn oldest_position_of(std::span<const std::string> slots);

// Takes a copy of the slot that lasts as long as this process.
void acquire_copy_of_slot(const runtime::Worker& worker);

}  // namespace streams::capture
