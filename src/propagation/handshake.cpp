#include "pg/server.h"

#include "propagation/handshake.h"

#include "core/batch_format.h"
#include "pg/query.h"
#include "pg/wal.h"

namespace streams::propagation {
namespace {

// The destination must not have changes that this server, restored or promoted since, never made.
void check_history(Scn far_position, TimeLineID far_timeline) {
  XLogRecPtr shared_until = InvalidXLogRecPtr;
  pg::in_transaction([&] {
    shared_until = pg::call([&] {
      if (far_timeline == GetWALInsertionTimeLine()) return raw(pg::wal_end());
      List* history = readTimeLineHistory(GetWALInsertionTimeLine());
      return tliInHistory(far_timeline, history) ? tliSwitchPoint(far_timeline, history, nullptr) : XLogRecPtr{0};
    });
  });
  if (raw(far_position) <= shared_until) return;
  throw core::gap(cat("the destination has changes up to SCN ", far_position, " of timeline ", far_timeline,
                      ", but this server shares that history only up to ", Scn{shared_until}));
}

}  // namespace

std::string greet(const runtime::Worker& worker, Destination& destination) {
  const auto request = pg::query_value<std::string>("SELECT streams_catalog.greeting($1, $2)", worker.id(),
                                                    std::int32_t{core::kFormatVersion});
  const std::string answer = destination.call("SELECT streams_catalog.receiver_greet($1::jsonb)", {request});
  return pg::query_value<std::string>(
      "SELECT streams_catalog.giving_way('SELECT streams_catalog.note_destination(%L, %L)', $1::text, $2)", worker.id(),
      answer);
}

FarLane attach(const runtime::Worker& worker, Destination& destination, const std::string& queue_identity,
               const queue::SubscriptionRow& subscription) {
  const std::int64_t timeline = GetWALInsertionTimeLine();
  const auto request = pg::query_value<std::string>("SELECT streams_catalog.describe_lane($1, $2::uuid, $3, $4)",
                                                    subscription.lane_id, queue_identity, subscription.scn, timeline);
  if (request.empty()) throw Failure(sqlstate::kObjectInUse, "the stream's lane has been removed from its queue");
  // The lane must have committed before the destination's manager can open it.
  const std::string lane_id = destination.call("SELECT streams_catalog.receiver_open($1::jsonb)", {request});
  const auto origin = pg::query_value<std::string>("SELECT streams_catalog.describe_sender($1)", worker.id());
  const std::string answer =
      destination.call("SELECT streams_catalog.receiver_attach($1::int, $2::jsonb)", {lane_id, origin});
  const auto [id, position, far_timeline, is_own_history, own_timeline] =
      pg::query<std::int32_t, Scn, std::int64_t, bool, std::int64_t>(
          R"(SELECT $1::int, ($2::jsonb ->> 'scn')::pg_lsn, ($2::jsonb ->> 'timeline')::bigint,
                    $3::jsonb -> 'is_own_history' = 'true', ($3::jsonb ->> 'timeline')::bigint)",
          lane_id, answer, request)
          .front();

  if (position < subscription.scn) {
    Failure failure =
        core::gap(cat("the destination queue has changes of ", subscription.source_database, " only up to SCN ",
                      position, ", but those up to ", subscription.scn, " are no longer held here"));
    failure.hint =
        "Remove the destination queue and set it up again, start this propagation, then bring the destination's tables "
        "to the state of a new SCN and set it as their instantiation SCN.";
    throw Failure(failure);
  }
  // A start SCN in the future is a position that nobody has reached.
  if (is_own_history && position > subscription.start_scn) check_history(position, far_timeline);
  if (far_timeline != own_timeline) {
    destination.call("SELECT streams_catalog.receiver_set_timeline($1::int, $2::bigint)", {lane_id, cat(own_timeline)});
  }
  return {id, position};
}

}  // namespace streams::propagation
