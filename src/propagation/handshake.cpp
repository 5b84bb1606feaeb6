#include "pg/server.h"

#include "propagation/handshake.h"

#include "format/batch_format.h"
#include "pg/wal.h"
#include "propagation/queries.h"
#include "runtime/standbys.h"

namespace streams::propagation {
namespace {

constexpr std::chrono::seconds kCopyHandshakeTimeout{30};
constexpr const char* kUpgradeHint =
    "Install this database's version of pg_streams at the destination, restart it, and run ALTER EXTENSION pg_streams "
    "UPDATE there. The stream then goes on by itself.";

std::string send_greeting(std::int32_t propagation_id, Destination& destination, const std::string& more = "{}") {
  const std::string request = queries::greeting(propagation_id, more);
  if (request.empty()) throw Failure(sqlstate::kObjectInUse, "the propagation has been dropped");
  return destination.call(queries::kGreet, {request});
}

std::string describe_lane(std::int32_t lane_id, const std::string& queue_identity, Scn start, Scn copied = {}) {
  std::string request = queries::lane_request(lane_id, queue_identity, start, copied);
  if (request.empty()) throw Failure(sqlstate::kObjectInUse, "the stream's lane has been removed from its queue");
  return request;
}

// Returns the far lane's id. The destination checks the lane's history.
std::string open_far_lane(Destination& destination, const std::string& request) {
  return destination.call(queries::kOpenLane, {request});
}

// A server that is resumed from a snapshot of its memory has lost commits but kept its token. That can be seen only
// while its WAL is behind the destination's position. So the destination is given a token that no source knows, which
// makes the gap permanent.
void check_not_ahead(Destination& destination, const std::string& request, Scn far_position) {
  if (raw(far_position) <= raw(pg::wal_end())) return;
  const std::string disowned = queries::with_unknown_token(request);
  if (disowned.empty()) return;
  open_far_lane(destination, disowned);
  throw gap(cat("the destination has changes up to SCN ", far_position, ", which this server has not written"));
}

}  // namespace

std::optional<Failure> upgrade_needed(std::string_view far_version) {
  // It can neither read the newer batches nor tell one history of a source from another.
  if (far_version != "1.0") return std::nullopt;
  return Failure(sqlstate::kVersionMismatch, "waiting for the destination's upgrade: it has version 1.0 of pg_streams",
                 kUpgradeHint);
}

std::string greet(const runtime::Worker& worker, Destination& destination) {
  if (const auto wait = upgrade_needed(destination.call(queries::kExtensionVersion, {}))) throw Failure(*wait);
  const std::string answer = send_greeting(worker.id(), destination);
  // A batch that the rules pass whole is sent as it is.
  if (queries::parse_answer(answer).format != format::kFormatVersion) {
    throw Failure(
        sqlstate::kVersionMismatch,
        cat("waiting for the destination's upgrade: it cannot read batches of format ", format::kFormatVersion),
        kUpgradeHint);
  }
  return queries::note_destination(worker.id(), answer);
}

FarLane attach(const runtime::Worker& worker, Destination& destination, const std::string& queue_identity,
               const queue::SubscriptionRow& subscription) {
  const std::string request = describe_lane(subscription.lane_id, queue_identity, subscription.scn);
  // The request tells of this start of the server, which a standby must know too. If that is away for good, it may be
  // the primary by now.
  runtime::await_standbys([&] {
    if (destination.call(queries::kHasSuccessor, {request}) == "true" && queries::step_down(worker.user()))
      proc_exit(0);
  });
  // The lane must have committed before the destination's manager can open it.
  const std::string lane_id = open_far_lane(destination, request);
  const queries::Introduction introduction = queries::introduction(worker.id(), request);
  const Scn position = queries::parse_answer(destination.call(queries::kAttach, {lane_id, introduction.json})).position;

  if (position < subscription.scn) {
    throw gap(cat("the destination queue has changes of ", subscription.source_database, " only up to SCN ", position,
                  ", but those up to ", subscription.scn, " are no longer held here"));
  }
  // A start SCN in the future is a position that nobody has reached.
  if (position > subscription.start_scn) check_not_ahead(destination, request, position);
  return {pg::call([&] { return pg_strtoint32(lane_id.c_str()); }), position, introduction.token,
          queries::has_capture_here(subscription.lane_id)};
}

void tell_streams(const runtime::Worker& worker, Destination& destination, const std::string& streams) {
  runtime::await_standbys();
  send_greeting(worker.id(), destination, streams);
}

void check_history_for_copy(std::int32_t propagation_id, Scn snapshot_scn) {
  const auto destination = Destination::open(propagation_id, kCopyHandshakeTimeout);
  const std::string queue_identity = queries::parse_answer(send_greeting(propagation_id, *destination)).queue_identity;
  for (const queue::SubscriptionRow& row : queue::queries::subscriptions(propagation_id)) {
    if (!queries::has_capture_here(row.lane_id)) continue;
    runtime::await_standbys();
    open_far_lane(*destination, describe_lane(row.lane_id, queue_identity, row.scn, snapshot_scn));
  }
}

}  // namespace streams::propagation
