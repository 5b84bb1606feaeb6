#pragma once

#include "pg/server.h"

#include "capture/capture.h"

namespace streams::capture {

// Makes the slot of a capture of this database, if it has none. Returns null if the capture has been dropped.
std::unique_ptr<Capture> open_local_capture(runtime::Worker& worker, CaptureStatistics& statistics);

}  // namespace streams::capture
