#pragma once

#include "pg/guard.h"

namespace streams::runtime {

enum class CaptureActivity : std::uint8_t {
  Initializing,
  WaitingForRedo,
  Capturing,
  Enqueuing,
  Paused,
  WaitingForStandby
};
inline constexpr std::size_t kCaptureActivities = 6;

// What v$streams_capture shows of a capture's present run. Only its worker writes here.
struct CaptureCounters {
  std::atomic<TimestampTz> startup_time = 0;
  std::atomic<CaptureActivity> activity = CaptureActivity::Initializing;
  std::atomic<TimestampTz> activity_time = 0;
  std::array<std::atomic<std::int64_t>, kCaptureActivities> elapsed_microseconds{};

  std::atomic<std::uint64_t> captured = 0;
  std::atomic<TimestampTz> capture_time = 0;
  std::atomic<TimestampTz> captured_commit_time = 0;

  std::atomic<std::uint64_t> enqueued = 0;
  std::atomic<std::uint64_t> enqueued_bytes = 0;
  std::atomic<TimestampTz> enqueue_time = 0;
  std::atomic<Scn> enqueued_scn = kNoScn;
  std::atomic<TimestampTz> enqueued_commit_time = 0;

  // Of a downstream capture's source: its end of WAL, and from where the slot holds it.
  std::atomic<Scn> available_scn = kNoScn;
  std::atomic<Scn> restart_scn = kNoScn;
  // Of the last transaction in which that source has sent a change.
  std::atomic<Scn> change_scn = kNoScn;
};

}  // namespace streams::runtime
