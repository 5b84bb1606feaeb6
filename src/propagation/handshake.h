// What a propagation and its destination settle before any batch travels.
#pragma once

#include "propagation/destination.h"
#include "queue/subscription.h"

namespace streams::propagation {

// Asks a destination for its version of the extension. Every role may, whatever the library there.
inline constexpr const char* kVersionQuery =
    "SELECT coalesce(min(extversion), '') FROM pg_catalog.pg_extension WHERE extname = 'pg_streams'";

// Set if nothing may be sent to a destination of that version until it is upgraded.
std::optional<Failure> upgrade_needed(std::string_view far_version);

// Agrees on a batch format, and returns the destination queue's identity.
std::string greet(const runtime::Worker& worker, Destination& destination);

struct FarLane {
  std::int32_t id = 0;
  // It has every transaction up to here.
  Scn position = core::kNoScn;
  // The start of the source that it was told of.
  std::string token;
};

// The start of its source that a lane here has reached.
std::string token_of(std::int32_t lane_id);

// Attaches to the lane's continuation in the destination queue. Throws a gap unless it can be continued from here.
FarLane attach(const runtime::Worker& worker, Destination& destination, const std::string& queue_identity,
               const queue::SubscriptionRow& subscription);

// The streams that the propagation still has. The destination is to end those that it is not told of.
std::string list_streams(const runtime::Worker& worker);
void tell_streams(const runtime::Worker& worker, Destination& destination, const std::string& streams);

// For a copy to the propagation's destination: throws a gap unless the destination's changes are of this database's
// history. With a snapshot's SCN, the destination notes that it is about to have rows as of then.
void check_history_for_copy(std::int32_t propagation_id, Scn snapshot_scn);

}  // namespace streams::propagation
