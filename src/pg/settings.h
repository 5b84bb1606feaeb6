#pragma once

#include "pg/server.h"

namespace streams::pg {

// pg_streams.enabled, pool_size, max_spill_size, reserved_disk_space and parallel_apply_threshold.
bool workers_are_enabled();
std::size_t pool_bytes();
std::uint64_t max_spill_bytes();
std::uint64_t reserved_disk_bytes();
std::chrono::milliseconds parallel_apply_threshold();
// pg_streams.debug_read_ahead, which is for tests.
bool always_reads_ahead();

void define_settings();

// Fixes, for this process, every setting that could change how values read or how our own SQL runs.
void pin_worker_settings();

// In a user's backend: makes values read as they do in a worker, until the enclosing run_as ends.
void pin_values_in_scope();

void pin_setting(const char* name, const char* value);

}  // namespace streams::pg
