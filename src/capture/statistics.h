#pragma once

#include "format/batch_format.h"
#include "runtime/capture_counters.h"

namespace streams::capture {

// Keeps a capture's counters. It is called for each batch and each read of WAL, never for each change.
class CaptureStatistics {
 public:
  using Activity = runtime::CaptureActivity;

  explicit CaptureStatistics(runtime::CaptureCounters& counters);

  void enter(Activity activity);
  void note_decoded(std::uint64_t changes_of_preparers);
  void note_enqueued(const format::BatchHeader& header);

  std::uint64_t enqueued() const { return counters_.enqueued; }

 private:
  runtime::CaptureCounters& counters_;
};

}  // namespace streams::capture
