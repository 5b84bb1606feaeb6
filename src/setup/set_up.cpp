#include "pg/server.h"

#include "setup/set_up.h"

#include "link/own_session.h"
#include "pg/query.h"
#include "setup/own_login.h"
#include "runtime/standbys.h"

namespace streams::setup {

using namespace std::chrono_literals;

SetUp::SetUp(runtime::Worker& worker) : worker_(worker), route_(queries::route(worker.id())) {
  route_.owner = worker.user();
}

Oid SetUp::link_server() const {
  const std::optional<Oid> server = queries::link_of(route_.propagation_id);
  if (!server) proc_exit(0);
  return *server;
}

// With no way to log in to this database, the worker does the destination's work itself, one step at a time.
std::optional<link::LinkOptions> SetUp::login() const {
  if (const Oid server = link_server(); OidIsValid(server)) return link::options_of(server, route_.owner);
  link::LinkOptions options = own_login(route_.owner, queries::link_to_here());
  if (login_failure(options)) return std::nullopt;
  return options;
}

std::unique_ptr<link::Session> SetUp::connect() {
  std::optional<link::LinkOptions> options;
  pg::in_transaction([&] { options = login(); });
  std::unique_ptr<link::Session> session = std::make_unique<link::OwnSession>(route_.owner);
  if (options) {
    network_timeout_ = options->network_timeout;
    session = std::make_unique<link::Connection>(*options, "pg_streams copy", link::Patience::WhileBusyOrBlocked);
  }
  session->query(queries::kBeginSession, {});
  return session;
}

std::optional<std::string> SetUp::ask(const char* sql, const link::Session::Row& parameters) {
  runtime::await_standbys();
  // The connection may have broken while it was idle. Failing for that would cost the snapshot, so it is checked first.
  try {
    if (control_) control_->poll();
  } catch (const Failure&) {
    control_.reset();
  }
  if (!control_) control_ = connect();
  control_->set_silence_limit(network_timeout_);
  return control_->query(sql, parameters).at(0).at(0);
}

void SetUp::await_standbys_of_destination() {
  if (pg::Clock::now() < next_standby_check_) return;
  if (ask(queries::kAwaitStandbys, {}) != "true") next_standby_check_ = pg::Clock::now() + 1s;
}

bool SetUp::prepare_new_operations() {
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
  for (const Operation& operation : queries::open_operations(route_.propagation_id)) {
    if (operation.step == Step::Prepare && !prepare(operation.id)) return false;
  }
  return true;
}

bool SetUp::prepare(std::int32_t operation_id) {
  // Connects before any lock is taken.
  ask(queries::kPing, {});
  queries::Preparation preparation;
  pg::in_transaction([&] {
    // The lock keeps remove_destination from undoing this before it is done.
    queries::lock_destination(worker_.id());
    preparation = queries::preparation(operation_id);
    if (preparation.request.empty()) return;
    const std::string apply_name = ask(queries::kPrepare, {preparation.request}).value_or("");
    await_standbys_of_destination();
    queries::set_step(operation_id, preparation.equal_at ? Step::Finish : Step::Define);
    if (preparation.equal_at) queries::mark_all_copied(operation_id, *preparation.equal_at);
    queries::note_prepared(route_.propagation_id, apply_name);
  });
  return !preparation.request.empty();
}

void SetUp::note_waiting(const std::string& awaited) {
  if (std::exchange(shown_, awaited) == awaited) return;
  queries::set_waiting_for(worker_.id(), awaited);
}

void SetUp::await(const std::function<std::optional<std::string>()>& awaited) {
  const auto began = pg::Clock::now();
  while (const auto cause = awaited()) {
    prepare_new_operations();
    if (cause->empty()) continue;
    const auto waited = std::chrono::duration_cast<pg::Milliseconds>(pg::Clock::now() - began);
    if (waited > 100ms) note_waiting(*cause);
    worker_.idle(std::clamp<pg::Milliseconds>(waited / 5, 5ms, 500ms));
  }
  note_waiting("");
}

}  // namespace streams::setup
