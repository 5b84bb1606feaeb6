#include "pg/server.h"

#include "setup/set_up.h"

#include "pg/query.h"

namespace streams::instantiate {

using namespace std::chrono_literals;

SetUp::SetUp(runtime::Worker& worker) : worker_(worker) {
  for (const auto& [capture_id, propagation_id, source] : pg::query<std::int32_t, std::int32_t, std::string>(
           R"(SELECT capture_id, propagation_id, source_database
              FROM streams_catalog.destination JOIN streams_catalog.capture ON process_id = capture_id
              WHERE worker_id = $1)",
           worker.id())) {
    route_ = {capture_id, propagation_id, source, worker.user()};
  }
}

Oid SetUp::link_server() const {
  const Oid server = pg::query_value<Oid>(
      "SELECT streams_catalog.find_link(link_name) FROM streams_catalog.destination WHERE worker_id = $1",
      worker_.id());
  if (!OidIsValid(server)) proc_exit(0);
  return server;
}

std::unique_ptr<link::Connection> SetUp::connect() {
  link::LinkOptions options;
  pg::in_transaction([&] { options = link::options_of(link_server(), route_.owner); });
  network_timeout_ = options.network_timeout;
  auto connection = std::make_unique<link::Connection>(options, "pg_streams copy", link::Patience::WhileBusyOrBlocked);
  // A table that counts as done must be on the destination's synchronous standby too.
  connection->query(R"(SELECT streams.set_tag('\x00'), set_config('synchronous_commit', 'on', false))");
  return connection;
}

std::optional<std::string> SetUp::ask(const char* sql, const link::Connection::Row& parameters) {
  // The line may have broken while it lay idle, and starting afresh for that would cost the snapshot.
  try {
    if (control_) control_->poll();
  } catch (const Failure&) {
    control_.reset();
  }
  if (!control_) control_ = connect();
  control_->set_silence_limit(network_timeout_);
  return control_->query(sql, parameters).at(0).at(0);
}

bool SetUp::attend() {
  if (worker_.is_stale()) {
    worker_.refresh();
    is_prepared_ = false;
    network_timeout_ = link::network_timeout_of(link_server());
  }
  is_prepared_ = is_prepared_ || prepare_all();
  if (is_prepared_) worker_.note_running();
  return is_prepared_;
}

bool SetUp::prepare_all() {
  for (const auto& [operation_id] : pg::query<std::int32_t>("SELECT operation_id FROM streams_catalog.operation WHERE "
                                                            "propagation_id = $1 AND step = 'PREPARE' ORDER BY 1",
                                                            route_.propagation_id)) {
    if (!prepare(operation_id)) return false;
  }
  return true;
}

bool SetUp::prepare(std::int32_t operation_id) {
  ask("SELECT true", {});
  std::string request;
  pg::in_transaction([&] {
    // The lock keeps remove_destination from undoing this before it is done.
    pg::execute("SELECT FROM streams_catalog.destination WHERE worker_id = $1 FOR UPDATE", worker_.id());
    request = pg::query_value<std::string>("SELECT streams_catalog.preparation_request($1)", operation_id);
    if (request.empty()) return;
    const auto apply_name = ask("SELECT streams_catalog.receiver_prepare($1::jsonb)", {request});
    pg::execute("SELECT streams_catalog.note_prepared($1, $2::jsonb, $3)", operation_id, request, apply_name);
  });
  return !request.empty();
}

void SetUp::note_waiting(const std::string& awaited) {
  if (std::exchange(shown_, awaited) == awaited) return;
  pg::execute("UPDATE streams_catalog.destination SET waiting_for = nullif($2, '') WHERE worker_id = $1", worker_.id(),
              awaited);
}

void SetUp::await(const std::function<std::optional<std::string>()>& awaited) {
  const auto began = pg::Clock::now();
  while (const auto cause = awaited()) {
    attend();
    if (cause->empty()) continue;
    const auto waited = std::chrono::duration_cast<pg::Milliseconds>(pg::Clock::now() - began);
    if (waited > 100ms) note_waiting(*cause);
    worker_.idle(std::clamp<pg::Milliseconds>(waited / 5, 5ms, 500ms));
  }
  note_waiting("");
}

}  // namespace streams::instantiate
