#pragma once

#include "link/connection.h"
#include "propagation/receiver.h"
#include "runtime/worker.h"

namespace streams::propagation {

// The database of a propagation's destination queue: at the end of a link, or this one.
class Destination {
 public:
  using Row = link::Connection::Row;

  static std::unique_ptr<Destination> open(const runtime::Worker& worker, const std::optional<std::string>& link_name);

  virtual ~Destination() = default;

  // With nothing in flight: runs one of the receiver's functions, which gives a single value.
  virtual std::string call(const char* sql, const Row& parameters) = 0;

  // Receipts come back in the order of sending.
  virtual void send(std::int32_t lane_id, std::uint64_t sequence, std::string_view batch) = 0;
  virtual std::optional<Receipt> poll() = 0;

  // Sleeps until there may be a receipt, or this process is woken.
  virtual void wait(const runtime::Worker& worker, pg::Milliseconds timeout) = 0;
};

}  // namespace streams::propagation
