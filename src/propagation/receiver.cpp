#include "pg/server.h"

#include "propagation/receiver.h"

#include "core/checksum.h"
#include "pg/function.h"
#include "runtime/fault_point.h"

namespace streams::propagation {
namespace {

std::map<std::int32_t, Receiver> receivers;

}  // namespace

std::string Receipt::encode() const {
  std::string bytes;
  core::append_fixed(bytes, taken);
  core::append_fixed(bytes, acknowledged);
  core::append_fixed(bytes, core::crc32c(bytes));
  return bytes;
}

Receipt Receipt::decode(std::string_view bytes) {
  core::WireReader in(bytes);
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

Receipt Receiver::receive(std::uint64_t sequence, std::string_view batch) {
  if (!batch.empty() && sequence == taken_) {
    if (!is_holding_) {
      if (batch.size() > core::kMaxBatchBytes) throw core::damaged_batch("it is too long");
      if (decoder_.has_too_many_tables()) decoder_.forget_tables();
      batch_.bytes = batch;
      decoder_.decode(batch_);
    }
    runtime::reach(runtime::FaultPoint::ReceiverBeforeEnqueue);
    is_holding_ = !publisher_.offer(batch_.bytes, batch_.header);
    if (!is_holding_) ++taken_;
    runtime::reach(runtime::FaultPoint::ReceiverAfterEnqueue);
  }
  return {taken_, publisher_.acknowledged()};
}

// attach_receiver(lane_id, incarnation), for a caller whose privileges have been checked.
STREAMS_FUNCTION(attach_receiver) {
  const std::int32_t lane_id = PG_GETARG_INT32(0);
  receivers.erase(lane_id);
  return LSNGetDatum(raw(receivers.try_emplace(lane_id, queue::lane_key(PG_GETARG_INT64(1))).first->second.start()));
}

STREAMS_FUNCTION(receive_batch) {
  const std::int32_t lane_id = PG_GETARG_INT32(0);
  try {
    const Receipt receipt = Receiver::of_lane(lane_id).receive(PG_GETARG_INT64(1), pg::text_argument(fcinfo, 2));
    return pg::result(fcinfo, pg::Bytes{receipt.encode()});
  } catch (...) {
    // Its decoder may be halfway through a batch.
    receivers.erase(lane_id);
    throw;
  }
}

}  // namespace streams::propagation
