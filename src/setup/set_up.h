#pragma once

#include "setup/route_filter.h"
#include "link/connection.h"
#include "runtime/worker.h"

namespace streams::setup {

// The stream that an instantiation worker works for, and the worker's connection to its destination.
class SetUp {
 public:
  explicit SetUp(runtime::Worker& worker);

  const Route& route() const { return route_; }
  runtime::Worker& worker() const { return worker_; }

  // A connection whose writes are tagged, so that they do not travel on, and that waits for a busy destination.
  std::unique_ptr<link::Session> connect();

  // As of the last connect() or attend().
  pg::Milliseconds network_timeout() const { return network_timeout_; }

  // The first value of a statement at the destination.
  std::optional<std::string> ask(const char* sql, const link::Session::Row& parameters);

  // Call it before recording a step that the destination has taken, which a failover there must not take back.
  void await_standbys_of_destination();

  // Prepares the destination for the operations that have been added, since the stream stands still until then. Call it
  // often, between transactions. Returns false if one has to wait for its capture.
  bool prepare_new_operations();

  // Empty for nothing.
  void note_waiting(const std::string& awaited);

  // Polls until nothing is awaited any more, and shows what is.
  void await(const std::function<std::optional<std::string>()>& awaited);

 private:
  // Invalid if the destination is this database.
  Oid link_server() const;
  std::optional<link::LinkOptions> login() const;
  bool prepare_all();
  bool prepare(std::int32_t operation_id);

  runtime::Worker& worker_;
  Route route_;
  std::unique_ptr<link::Session> control_;
  pg::Milliseconds network_timeout_{};
  std::optional<std::string> shown_;
  bool is_prepared_ = false;
  // A destination with no standbys is asked again only after a while, and not for each of thousands of tables.
  pg::Clock::time_point next_standby_check_;
};

}  // namespace streams::setup
