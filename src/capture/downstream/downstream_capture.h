#pragma once

#include "pg/server.h"

#include "capture/capture.h"

namespace streams::capture::downstream {

// Connects to the source, and makes the slot there if the capture has none. Returns null if it has been dropped.
std::unique_ptr<Capture> open_capture(runtime::Worker& worker, CaptureStatistics& statistics);

}  // namespace streams::capture::downstream
