#include "pg/server.h"

#include "capture/statistics.h"

#include "capture/decoding/prefilter.h"
#include "pg/function.h"
#include "runtime/registry.h"

namespace streams::capture {
namespace {

using Activity = CaptureStatistics::Activity;

constexpr std::array<const char*, runtime::kCaptureActivities> kActivityNames{
    "INITIALIZING",      "WAITING FOR REDO",        "CAPTURING CHANGES",
    "ENQUEUING MESSAGE", "PAUSED FOR FLOW CONTROL", "WAITING FOR STANDBY"};

std::size_t index_of(Activity activity) { return static_cast<std::size_t>(activity); }

// In hundredths of a second, as in Oracle, and with the stretch that is still going on.
std::int64_t elapsed(const runtime::CaptureCounters& counters, Activity activity) {
  const std::int64_t finished = counters.elapsed_microseconds.at(index_of(activity));
  return (finished + (counters.activity == activity ? GetCurrentTimestamp() - counters.activity_time : 0)) / 10000;
}

}  // namespace

CaptureStatistics::CaptureStatistics(runtime::CaptureCounters& counters) : counters_(counters) {
  counters_.startup_time = counters_.activity_time = GetCurrentTimestamp();
}

void CaptureStatistics::enter(Activity activity) {
  if (counters_.activity == activity) return;
  const TimestampTz now = GetCurrentTimestamp();
  counters_.elapsed_microseconds.at(index_of(counters_.activity)) += now - counters_.activity_time.exchange(now);
  counters_.activity = activity;
}

void CaptureStatistics::note_decoded(std::uint64_t changes_of_preparers) {
  const std::uint64_t changes = decoded_counts().changes + changes_of_preparers;
  if (counters_.captured == changes) return;
  counters_.captured = changes;
  counters_.captured_commit_time = decoded_counts().commit_time;
  counters_.capture_time = GetCurrentTimestamp();
}

void CaptureStatistics::note_enqueued(const format::BatchHeader& header) {
  if (header.change_count == 0) return;
  counters_.enqueued += header.change_count;
  counters_.enqueued_bytes += header.length;
  counters_.enqueue_time = GetCurrentTimestamp();
  counters_.enqueued_scn = header.end_scn;
  counters_.enqueued_commit_time = header.last_commit_time;
}

// The slots never move and every counter is atomic, so no lock is needed.
STREAMS_FUNCTION(list_capture_counters) {
  pg::ResultSet rows(fcinfo);
  for (const runtime::WorkerState& worker : runtime::registry().workers()) {
    const runtime::CaptureCounters& counters = worker.capture;
    if (worker.database != MyDatabaseId || counters.startup_time == 0) continue;
    rows.add({worker.process_id,
              worker.pid,
              worker.number,
              pg::Time{counters.startup_time},
              kActivityNames.at(index_of(counters.activity)),
              counters.captured.load(),
              pg::Time{counters.capture_time},
              worker.scanned_scn.load(),
              pg::Time{counters.captured_commit_time},
              counters.enqueued.load(),
              pg::Time{counters.enqueue_time},
              counters.enqueued_scn.load(),
              pg::Time{counters.enqueued_commit_time},
              elapsed(counters, Activity::Capturing),
              elapsed(counters, Activity::Enqueuing),
              elapsed(counters, Activity::WaitingForRedo) + elapsed(counters, Activity::WaitingForStandby),
              elapsed(counters, Activity::Paused),
              pg::Time{counters.activity_time},
              counters.enqueued_bytes.load(),
              counters.available_scn.load(),
              counters.restart_scn.load(),
              counters.change_scn.load()});
  }
  return pg::kVoid;
}

}  // namespace streams::capture
