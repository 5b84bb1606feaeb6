#include "pg/server.h"

#include "propagation/handshake.h"

#include "format/batch_format.h"
#include "pg/query.h"
#include "pg/wal.h"

namespace streams::propagation {
namespace {

constexpr std::chrono::seconds kCopyHandshakeTimeout{30};
constexpr const char* kUpgradeHint =
    "Install this database's version of pg_streams at the destination, restart it, and run ALTER EXTENSION pg_streams "
    "UPDATE there. The stream then goes on by itself.";

std::string send_greeting(std::int32_t propagation_id, Destination& destination, const std::string& more = "{}") {
  const auto request = pg::query_value<std::string>("SELECT streams_catalog.greeting($1, $2) || $3::jsonb",
                                                    propagation_id, std::int32_t{core::kFormatVersion}, more);
  if (request.empty()) throw Failure(sqlstate::kObjectInUse, "the propagation has been dropped");
  return destination.call("SELECT streams_catalog.receiver_greet($1::jsonb)", {request});
}

std::string describe_lane(std::int32_t lane_id, const std::string& queue_identity, Scn start, Scn copied = {}) {
  auto request = pg::query_value<std::string>(
      R"(SELECT request || jsonb_build_object('copied_scn', $5)
         FROM streams_catalog.describe_lane($1, $2::uuid, $3, $4) AS request)",
      lane_id, queue_identity, start, std::int64_t{GetWALInsertionTimeLine()}, copied);
  if (request.empty()) throw Failure(sqlstate::kObjectInUse, "the stream's lane has been removed from its queue");
  return request;
}

// Returns the far lane's id. The destination checks the lane's history.
std::string open_far_lane(Destination& destination, const std::string& request) {
  return destination.call("SELECT streams_catalog.receiver_open($1::jsonb)", {request});
}

// A machine that is resumed from a snapshot of its memory is set back under the same token. That shows only while its
// WAL is behind the destination, so the destination is given a token that no source knows, which makes the gap last.
void check_not_ahead(Destination& destination, const std::string& request, Scn far_position) {
  if (raw(far_position) <= raw(pg::wal_end())) return;
  const auto disowned = pg::query_value<std::string>(
      R"(SELECT request || jsonb_build_object('history', jsonb_build_object('token', gen_random_uuid(),
                'ends', jsonb_build_object(streams_catalog.told_token(request), 'FFFFFFFF/FFFFFFFF')))
         FROM CAST($1 AS jsonb) AS request WHERE request -> 'is_own_history' = 'true')",
      request);
  if (disowned.empty()) return;
  open_far_lane(destination, disowned);
  throw core::gap(cat("the destination has changes up to SCN ", far_position, ", which this server has not written"));
}

}  // namespace

std::optional<Failure> upgrade_needed(std::string_view far_version) {
  // It can neither read the newer batches nor tell one history of a source from another.
  if (far_version != "1.0") return std::nullopt;
  return Failure(sqlstate::kVersionMismatch, "waiting for the destination's upgrade: it has version 1.0 of pg_streams",
                 kUpgradeHint);
}

std::string greet(const runtime::Worker& worker, Destination& destination) {
  if (const auto wait = upgrade_needed(destination.call(kVersionQuery, {}))) throw Failure(*wait);
  const std::string answer = send_greeting(worker.id(), destination);
  // A batch that the rules pass whole is sent as it is.
  if (!pg::query_value<bool>("SELECT $1::jsonb -> 'format' = to_jsonb($2)", answer,
                             std::int32_t{core::kFormatVersion})) {
    throw Failure(sqlstate::kVersionMismatch,
                  cat("waiting for the destination's upgrade: it cannot read batches of format ", core::kFormatVersion),
                  kUpgradeHint);
  }
  return pg::query_value<std::string>(
      "SELECT streams_catalog.giving_way('SELECT streams_catalog.note_destination(%L, %L)', $1::text, $2)", worker.id(),
      answer);
}

std::string token_of(std::int32_t lane_id) {
  return pg::query_value<std::string>(
      "SELECT streams_catalog.history_of(lane) ->> 'token' FROM streams_catalog.lane WHERE lane_id = $1", lane_id);
}

FarLane attach(const runtime::Worker& worker, Destination& destination, const std::string& queue_identity,
               const queue::SubscriptionRow& subscription) {
  const std::string request = describe_lane(subscription.lane_id, queue_identity, subscription.scn);
  // The lane must have committed before the destination's manager can open it.
  const std::string lane_id = open_far_lane(destination, request);
  const auto [origin, token] = pg::query<std::string, std::string>(
                                   R"(SELECT streams_catalog.describe_sender($1)
                                             || jsonb_build_object('history', jsonb_build_object('token', token)), token
                                      FROM streams_catalog.told_token($2::jsonb) AS token)",
                                   worker.id(), request)
                                   .front();
  const std::string answer =
      destination.call("SELECT streams_catalog.receiver_attach($1::int, $2::jsonb)", {lane_id, origin});
  const auto [id, position] =
      pg::query<std::int32_t, Scn>("SELECT $1::int, ($2::jsonb ->> 'scn')::pg_lsn", lane_id, answer).front();

  if (position < subscription.scn) {
    throw core::gap(cat("the destination queue has changes of ", subscription.source_database, " only up to SCN ",
                        position, ", but those up to ", subscription.scn, " are no longer held here"));
  }
  // A start SCN in the future is a position that nobody has reached.
  if (position > subscription.start_scn) check_not_ahead(destination, request, position);
  return {id, position, token};
}

std::string list_streams(const runtime::Worker& worker) {
  return pg::query_value<std::string>("SELECT jsonb_build_object('streams', streams_catalog.list_streams($1))",
                                      worker.id());
}

void tell_streams(const runtime::Worker& worker, Destination& destination, const std::string& streams) {
  send_greeting(worker.id(), destination, streams);
}

void check_history_for_copy(std::int32_t propagation_id, Scn snapshot_scn) {
  const auto destination = Destination::open(propagation_id, kCopyHandshakeTimeout);
  const auto queue_identity =
      pg::query_value<std::string>("SELECT $1::jsonb ->> 'queue'", send_greeting(propagation_id, *destination));
  for (const auto& [lane_id, scn] : pg::query<std::int32_t, Scn>(
           R"(SELECT lane_id, scn FROM streams_catalog.subscription JOIN streams_catalog.lane USING (lane_id)
              WHERE process_id = $1 AND capture_id IS NOT NULL)",
           propagation_id)) {
    open_far_lane(*destination, describe_lane(lane_id, queue_identity, scn, snapshot_scn));
  }
}

}  // namespace streams::propagation
