#include "pg/server.h"

#include "capture/capture.h"

#include "capture/decoding/prefilter.h"
#include "capture/spool.h"
#include "runtime/fault_point.h"

namespace streams::capture {
namespace {

using namespace std::chrono_literals;
using runtime::FaultPoint;
using Activity = CaptureStatistics::Activity;

// An idle capture sends a mark this often, so that its slot can move. Each one makes its subscribers write WAL, so more
// frequent marks would keep an idle server busy.
constexpr auto kMarkInterval = 10s;

}  // namespace

Capture::Capture(runtime::Worker& worker, CaptureStatistics& statistics, std::int64_t incarnation)
    : worker_(worker),
      statistics_(statistics),
      publisher_(queue::lane_key(incarnation)),
      writer_(publisher_.start(), [this](auto& batch, auto& header) { publish(batch, header); }),
      incarnation_(incarnation) {}

void Capture::run() {
  set_up_prefilter(worker_.id(), worker_.parameters());
  std::string_view limit;
  try {
    limit = mine();
  } catch (const Failure&) {
    // The lane was removed or emptied on purpose, so this is no failure. The next worker refills it.
    if (!publisher_.has_lane()) proc_exit(0);
    note_failure();
    throw;
  }
  stop_at(limit);
}

queries::CaptureLane Capture::load_lane() {
  const std::optional<queries::CaptureLane> lane = queries::lane(worker_.id());
  if (!lane || lane->incarnation != incarnation_ || !is_prefilter_current(worker_.parameters())) proc_exit(0);
  limits_.load(worker_.parameters());
  return *lane;
}

bool Capture::may_send_more() const {
  return limits_.allows_more_than(statistics_.enqueued() + writer_.waiting_change_count());
}

void Capture::publish(const std::string& batch, const format::BatchHeader& header) {
  runtime::reach(FaultPoint::CaptureBeforeEnqueue);
  statistics_.enter(Activity::Enqueuing);
  while (!publisher_.offer(batch, header)) {
    statistics_.enter(Activity::Paused);
    confirm();
    Spool::check_disk();
    pg::wait(1s);
  }
  statistics_.note_decoded(changes_of_others());
  statistics_.note_enqueued(header);
  statistics_.enter(Activity::Capturing);
  last_sent_ = pg::Clock::now();
  runtime::reach(FaultPoint::CaptureAfterEnqueue);
}

void Capture::send(Scn requested) {
  const bool is_requested = writer_.sent_position() < requested && requested <= writer_.position();
  if (writer_.has_waiting_changes() || is_requested || pg::Clock::now() >= last_sent_ + kMarkInterval) writer_.flush();
}

void Capture::stop_at(std::string_view parameter) {
  // maximum_scn may have been lowered while a transaction was being sent ahead. The mark that follows makes readers
  // discard its parts.
  if (writer_.is_inside_transaction()) writer_.abandon();
  writer_.advance(scanned_);
  writer_.flush();
  worker_.stop_at_limit(parameter, parameter == "maximum_scn" || limits_.disables());
}

}  // namespace streams::capture
