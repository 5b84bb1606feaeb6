// The SQL of the manager's part in split and merge. None of it decides a phase: see phase_after().
#pragma once

#include "split/split_planner.h"
#include "pg/datum.h"

namespace streams::split::queries {

struct LiveSplit {
  std::int32_t id = 0;
  SplitPhase phase = SplitPhase::Joined;
};

bool has_capture_with_propagation();

// By the id of each capture that is not a clone.
std::map<std::int32_t, CaptureFacts> facts();

// For the rest of the transaction. The manager serves the whole database, so it must not wait for a user.
void limit_lock_waits();

// Makes the clones, or records why the stream cannot be split.
void begin_split(std::int32_t capture_id, std::int32_t stream_id, pg::Time behind_since);

void forget_refusal(std::int32_t capture_id, std::int32_t stream_id);
void copy_parent_slot(std::int32_t stream_id);
std::optional<LiveSplit> lock_split(std::int32_t stream_id);

// The work of each step on a locked split.
void set_clone_running(std::int32_t split_id, bool is_running);

void detach_stream(std::int32_t split_id);
void reserve_parent_lane(std::int32_t split_id);
void release_parent_lane(std::int32_t split_id);

// False if the stream has yet to reach the reserved place.
bool rejoin_stream(std::int32_t split_id);

// Also clears the last failure. A split that is joined again loses its clones.
void save_split(const LiveSplit& split, pg::Time behind_since);

void record_failure(std::int32_t split_id, const Failure& failure);

// Ends the split with the status ERROR, which drops its clones.
void abandon_split(std::int32_t split_id);

}  // namespace streams::split::queries
