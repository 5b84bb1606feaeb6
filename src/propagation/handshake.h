// What a propagation and its destination settle before any batch travels.
#pragma once

#include "propagation/destination.h"
#include "queue/subscription.h"

namespace streams::propagation {

// Agrees on a batch format, and returns the destination queue's identity.
std::string greet(const runtime::Worker& worker, Destination& destination);

struct FarLane {
  std::int32_t id = 0;
  // It has every transaction up to here.
  Scn position = core::kNoScn;
};

// Attaches to the lane's continuation in the destination queue. Throws a gap unless it can be continued from here.
FarLane attach(const runtime::Worker& worker, Destination& destination, const std::string& queue_identity,
               const queue::SubscriptionRow& subscription);

}  // namespace streams::propagation
