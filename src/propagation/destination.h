#pragma once

#include "link/connection.h"
#include "propagation/receiver.h"
#include "runtime/worker.h"

namespace streams::propagation {

pg::Milliseconds network_timeout(const runtime::Parameters& parameters);

// The database of a propagation's destination queue: at the end of a link, or this one.
class Destination {
 public:
  using Row = link::Connection::Row;

  // Connects as the propagation's user.
  static std::unique_ptr<Destination> open(std::int32_t propagation_id, pg::Milliseconds timeout);

  virtual ~Destination() = default;

  // With nothing in flight: runs one of the receiver's functions, which gives a single value.
  virtual std::string call(const char* sql, const Row& parameters) = 0;

  // Receipts come back in the order of sending.
  virtual void send(std::int32_t lane_id, std::uint64_t sequence, WireBatch batch) = 0;
  virtual std::optional<Receipt> poll() = 0;

  // Whether to hold back what could be sent, until wait() has returned.
  virtual bool is_congested() const { return false; }

  // Takes on the propagation's present parameters.
  virtual void configure(const runtime::Parameters& /*parameters*/) {}
  virtual bool wants_compression() const { return false; }

  // Sleeps until there may be a receipt, or this process is woken.
  virtual void wait(const runtime::Worker& worker, pg::Milliseconds timeout) = 0;
};

}  // namespace streams::propagation
