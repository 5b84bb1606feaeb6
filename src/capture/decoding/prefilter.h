// What a capture decides about a decoded change before any rule sees it. A process has one screen.
#pragma once

#include "format/lcr.h"
#include "runtime/worker.h"

namespace streams::capture {

// Call it before decoding starts. It holds for the life of the process, so that no transaction is ignored in part.
void set_up_screen(std::int32_t capture_id, const runtime::Parameters& parameters);

// Whether the screen still agrees with the parameters.
bool is_screen_current(const runtime::Parameters& parameters);

// Counts a change of the top-level transaction, and says whether it is to be mined.
bool passes_screen(const ReorderBufferTXN& transaction);

struct Screened {
  std::uint64_t changes = 0;
  // Of the newest transaction that was decoded at its commit.
  TimestampTz commit_time = 0;
};
const Screened& screened();

// The beat that a change stands for, valid until the next call; null unless it is one of this capture's stream.
const core::Change* heartbeat_in(Relation table, ReorderBufferChange& change);

}  // namespace streams::capture
