// Tells which worker took the server down, so that it is not started again at once, over and over.
//
// When one process crashes, the postmaster sends the others SIGQUIT and makes shared memory anew. The marks are in a
// mapping of their own that outlives this. A worker clears its mark on every way out but a crash of its own.
#pragma once

#include "pg/guard.h"

namespace streams::runtime {

// In the postmaster: once, and each time that it makes shared memory.
void map_crash_marks();
void note_server_start();

void set_crash_mark(std::int32_t process_id);

// The processes of this database whose workers crashed before the server's last start. Each is returned once.
std::vector<std::int32_t> take_crashed_processes();

Failure worker_crash();

}  // namespace streams::runtime
