#include "pg/server.h"

#include "propagation/receiver.h"

#include "runtime/version.h"
#include "base/checksum.h"
#include "format/compression.h"
#include "pg/discard.h"
#include "pg/function.h"
#include "pg/identity.h"
#include "pg/lock.h"
#include "pg/query.h"
#include "queue/stopwatch.h"
#include "runtime/fault_point.h"
#include "runtime/registry.h"
#include "propagation/queries.h"

namespace streams::propagation {
namespace {

std::map<std::int32_t, Receiver> receivers;

// The lanes that were attached while the extension awaited its update. See runtime/pending_update.h.
std::set<std::int32_t> lanes_awaiting_update;

// No manager has opened the lane, so this is where one will.
Scn attach_until_updated(std::int32_t lane_id) {
  lanes_awaiting_update.insert(lane_id);
  return queries::durable_position(lane_id);
}

Receipt refuse_until_updated() {
  if (runtime::version_mismatch()) return {};
  throw Failure(sqlstate::kObjectInUse, "pg_streams has been updated here, so the sender must connect again");
}

std::uint64_t current_generation() {
  const pg::LockGuard lock(runtime::registry().lock);
  const runtime::DatabaseState* database = runtime::registry().find_database(MyDatabaseId);
  // A database without an entry has no lanes either, which the publisher will say.
  return database == nullptr ? 0 : database->generation.load();
}

}  // namespace

std::string Receipt::encode() const {
  std::string bytes;
  format::append_fixed(bytes, taken);
  format::append_fixed(bytes, acknowledged);
  format::append_fixed(bytes, crc32c(bytes));
  return bytes;
}

Receipt Receipt::decode(std::string_view bytes) {
  format::WireReader in(bytes);
  const Receipt receipt{in.fixed<std::uint64_t>(), in.fixed<Scn>()};
  if (receipt.encode() != bytes) throw Failure(sqlstate::kProtocolViolation, "the receiver's answer is damaged");
  return receipt;
}

Receiver& Receiver::of_lane(std::int32_t lane_id) {
  const auto found = receivers.find(lane_id);
  if (found == receivers.end())
    throw Failure(sqlstate::kNotReady, cat("this connection is not attached to lane ", lane_id));
  return found->second;
}

void Receiver::check_rights() {
  const std::uint64_t generation = current_generation();
  pg::call([] { AcceptInvalidationMessages(); });
  if (generation == generation_ && !roles_.has_changed()) return;
  pg::in_transaction([&] {
    roles_ = {};
    is_queue_started_ = queries::check_sender(lane_id_, sender_);
  });
  generation_ = generation;
}

void Receiver::unpack(WireBatch batch) {
  queue::Stopwatch stopwatch;
  if (batch.bytes.size() > format::kMaxBatchBytes) throw damaged_batch("it is too long");
  if (batch.uncompressed_length == 0) {
    batch_.bytes = batch.bytes;
  } else {
    format::decompress_batch(batch.bytes, batch.uncompressed_length, batch_.bytes);
  }
  if (decoder_.has_too_many_tables()) decoder_.forget_tables();
  decoder_.decode(batch_);
  arrival_ = {.bytes = batch_.bytes.size(), .wire_bytes = batch.bytes.size(), .pickle_time = stopwatch.lap()};
}

Receipt Receiver::receive(std::uint64_t sequence, WireBatch batch) {
  check_rights();
  if (!batch.bytes.empty() && sequence == taken_ && is_queue_started_) {
    if (!has_refused_batch_) unpack(batch);
    runtime::reach(runtime::FaultPoint::ReceiverBeforeEnqueue);
    has_refused_batch_ = !publisher_.offer(batch_.bytes, batch_.header, arrival_);
    if (!has_refused_batch_) ++taken_;
    runtime::reach(runtime::FaultPoint::ReceiverAfterEnqueue);
  }
  return {taken_, publisher_.acknowledged()};
}

STREAMS_FUNCTION(newest_format) { return Int32GetDatum(format::kFormatVersion); }

// attach_receiver(lane_id, incarnation, sender), for a sender whose privileges have been checked.
STREAMS_FUNCTION(attach_receiver) {
  const std::int32_t lane_id = PG_GETARG_INT32(0);
  receivers.erase(lane_id);
  pg::at_discard_all([] {
    receivers.clear();
    lanes_awaiting_update.clear();
  });
  if (runtime::version_mismatch()) return LSNGetDatum(raw(attach_until_updated(lane_id)));
  lanes_awaiting_update.erase(lane_id);
  const auto added = receivers.try_emplace(lane_id, lane_id, queue::lane_key(PG_GETARG_INT64(1)), PG_GETARG_OID(2));
  return LSNGetDatum(raw(added.first->second.start()));
}

STREAMS_FUNCTION(receive_batch) {
  const std::int32_t lane_id = PG_GETARG_INT32(0);
  if (lanes_awaiting_update.contains(lane_id)) return pg::result(fcinfo, pg::Bytes{refuse_until_updated().encode()});
  try {
    const Receipt receipt =
        Receiver::of_lane(lane_id).receive(PG_GETARG_INT64(1), {pg::text_argument(fcinfo, 2), PG_GETARG_INT32(3)});
    return pg::result(fcinfo, pg::Bytes{receipt.encode()});
  } catch (...) {
    // Its decoder may be halfway through a batch.
    receivers.erase(lane_id);
    throw;
  }
}

}  // namespace streams::propagation
