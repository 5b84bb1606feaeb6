// The main function of a capture's worker. capture.h says what a capture does.
#include "pg/server.h"

#include "capture/downstream/downstream_capture.h"
#include "capture/local_capture.h"

namespace streams::capture {
namespace {

void capture_main(runtime::Worker& worker) {
  CaptureStatistics statistics(worker.state().capture);
  const auto open = queries::is_downstream(worker.id()) ? downstream::open_capture : open_local_capture;
  if (const std::unique_ptr<Capture> capture = open(worker, statistics)) capture->run();
}

}  // namespace

STREAMS_EXPORT void streams_capture_main(Datum /*argument*/) {
  pg::entry([] { runtime::Worker::run(runtime::ProcessKind::Capture, capture_main); });
}

}  // namespace streams::capture
