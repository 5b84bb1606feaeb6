// The steps of a cut-over, each a transaction of its own. They are about the one that is unsettled: see steps.sql.
#pragma once

#include "pg/server.h"

#include "base/failure.h"
#include "base/scn.h"

namespace streams::cut_over::queries {

void begin(std::int32_t propagation_id, bool falls_back);
// What it is waiting for, for the view and for a time-out's message.
void note_step(const std::string& awaited);
void note_failure(const Failure& failure);

std::string large_object_versions();
// All, or those that have changed since they had these versions.
void sync_large_objects(const std::optional<std::string>& versions);

// Whether either end has no pg_streams: see bare_ends.sql.
bool has_bare_end();
void fence_destination();
// False if the source is this database.
bool close_bare_source();
void start_way_back();
// Waits a little while. Empty once the way back is at work.
std::optional<std::string> way_back_obstacle();
// Returns an SCN, after all commits so far, that the destination has applied.
Scn deliver();
void check_again(std::int64_t checked_catalog_version);
// Makes the sequences exact, and has the destination flush all that it has.
void confirm(Scn delivered);
void decide();

bool is_unsettled();
void give_up_if_undecided();
// Tells the destination the outcome. False if there is more to do.
bool settle();

}  // namespace streams::cut_over::queries
