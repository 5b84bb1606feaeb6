// What a propagation and its destination settle before any batch travels.
//
// The destination may be of another version, may have lost changes, or may have had them from another history of the
// source. Sending would then corrupt it silently. So the sender goes through these steps, and owns their order:
//
//   greet          agree on a batch format, and learn which queue is there
//   attach         for each lane: open it there, which checks its history, and ask for its position
//   tell_streams   say which streams still exist, so that the destination can end the lanes of the others
//
// The destination only answers, in receiver.sql, and trusts nothing that it is told. Each step may be repeated, so
// after any failure the next worker begins again with greet.
#pragma once

#include "propagation/destination.h"
#include "queue/subscription.h"

namespace streams::propagation {

// Set if nothing may be sent to a destination of that version until it is upgraded.
std::optional<Failure> upgrade_needed(std::string_view far_version);

// Agrees on a batch format, and returns the destination queue's identity.
std::string greet(const runtime::Worker& worker, Destination& destination);

struct FarLane {
  std::int32_t id = 0;
  // It has every transaction up to here.
  Scn position = kNoScn;
  // The start of the source that it was told of.
  std::string token;
  // Whether the position is known to be in the source's present history. A hub cannot tell.
  bool is_verified = false;
};

// Attaches to the lane's continuation in the destination queue. Throws a gap unless it can be continued from here.
FarLane attach(const runtime::Worker& worker, Destination& destination, const std::string& queue_identity,
               const queue::SubscriptionRow& subscription);

// `streams` is what queries::streams() gives.
void tell_streams(const runtime::Worker& worker, Destination& destination, const std::string& streams);

// For a copy to the propagation's destination: throws a gap unless the destination's changes are of this database's
// history. With a snapshot's SCN, the destination notes that it is about to have rows as of then.
void check_history_for_copy(std::int32_t propagation_id, Scn snapshot_scn);

}  // namespace streams::propagation
