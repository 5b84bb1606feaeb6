// A capture turns a source's changes into batches of committed transactions, once for all destinations.
//
// This is the half that does not depend on where the changes come from: the lane, flow control, marks and limits. A
// LocalCapture decodes this server's WAL, and a DownstreamCapture reads another server's over a link.
//
// The source's slot is confirmed only up to what the lane has acknowledged, so WAL keeps all that a destination could
// still lose. After a crash the next worker begins at the lane's position, and produces the same LCRs.
#pragma once

#include "pg/server.h"

#include "capture/limits.h"
#include "capture/queries.h"
#include "capture/statistics.h"
#include "format/batch_writer.h"
#include "queue/publisher.h"
#include "runtime/worker.h"

namespace streams::capture {

class Capture {
 public:
  Capture(const Capture&) = delete;
  Capture& operator=(const Capture&) = delete;
  virtual ~Capture() = default;

  [[noreturn]] void run();

 protected:
  Capture(runtime::Worker& worker, CaptureStatistics& statistics, std::int64_t incarnation);

  // Returns once maximum_scn or message_limit is reached, with the parameter's name.
  virtual std::string_view mine() = 0;
  // Lets the source's slot go as far as the lane has acknowledged.
  virtual void confirm() = 0;
  // After a failure of mine().
  virtual void note_failure() = 0;
  // The changes that other processes have decoded for this one.
  virtual std::uint64_t changes_of_others() const { return 0; }

  // Reads the limits. Exits if the lane or the prefilter has changed, since the capture must then start again.
  queries::CaptureLane load_lane();
  bool may_send_more() const;
  // Sends what is waiting, or else a mark if one is due or the position has passed `requested`.
  void send(Scn requested);
  // The lane outlives this process, so what it has enqueued is still delivered.
  [[noreturn]] void stop_at(std::string_view parameter);

  runtime::Worker& worker_;
  CaptureStatistics& statistics_;
  Limits limits_;
  queue::Publisher publisher_;
  format::BatchWriter writer_;
  // Nothing more commits up to here.
  Scn scanned_ = kNoScn;

 private:
  void publish(const std::string& batch, const format::BatchHeader& header);

  std::int64_t incarnation_;
  pg::Clock::time_point last_sent_ = pg::Clock::now();
};

}  // namespace streams::capture
