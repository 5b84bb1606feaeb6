// An instantiation worker carries out one destination's operations, in order, and is gone when they are done. All that
// it needs to go on after a crash is in the catalogs of the two ends.
#include "pg/server.h"

#include "setup/round.h"
#include "pg/query.h"
#include "pg/wal.h"
#include "propagation/handshake.h"
#include "propagation/queries.h"

namespace streams::setup {
namespace {

// The oldest, but those that only wait for the stream come last: a later operation's load may be holding its changes.
std::optional<Operation> next_operation(const SetUp& set_up) {
  const std::vector<Operation> open = queries::open_operations(set_up.route().propagation_id);
  if (open.empty()) return std::nullopt;
  const auto early = std::ranges::find_if(open, [](const Operation& each) { return each.step < Step::Finish; });
  return early != open.end() ? *early : open.front();
}

void set_up_way_back(SetUp& set_up, const std::string& request) {
  std::string is_first = "true";
  set_up.await([&] { return set_up.ask(queries::kSetUpWayBack, {request, std::exchange(is_first, "false")}); });
}

void copy_large_objects(SetUp& set_up, const Operation& operation) {
  constexpr std::size_t kAtOnce = 200;
  const std::vector<Oid> ids = queries::large_objects_to_copy(operation.id);
  for (std::size_t done = 0; done < ids.size(); done += kAtOnce) {
    set_up.note_waiting(cat("large objects, of which ", ids.size() - done, " are left"));
    queries::send_large_objects(set_up.route(), std::span(ids).subspan(done, std::min(kAtOnce, ids.size() - done)));
    set_up.prepare_new_operations();
  }
}

void finish(SetUp& set_up, const Operation& operation) {
  if (operation.step != Step::CatchUp) copy_large_objects(set_up, operation);
  const std::string request = queries::operation_request(operation.id);
  if (operation.is_two_way) set_up_way_back(set_up, request);
  if (operation.is_repair) queries::note_repairs(operation.id, set_up.ask(queries::kCountRepairs, {request}));
  queries::request_mark();
  bool is_catching_up = false;
  set_up.await([&] {
    auto awaited = set_up.ask(queries::kFinish, {request});
    if (awaited > "" && !std::exchange(is_catching_up, true)) queries::set_step(operation.id, Step::CatchUp);
    return awaited;
  });
  if (operation.is_join) set_up.await([&] { return queries::complete_join(operation.id); });
  set_up.await_standbys_of_destination();
  pg::in_transaction([&] {
    queries::set_step(operation.id, Step::Done);
    queries::start_following_sequences(operation.id);
  });
}

bool needs_upgrade(SetUp& set_up) {
  try {
    return propagation::upgrade_needed(set_up.ask(propagation::queries::kExtensionVersion, {}).value_or(""))
        .has_value();
  } catch (const Failure& failure) {
    // It has the new library, but has not run ALTER EXTENSION yet.
    if (failure.sqlstate != sqlstate::kVersionMismatch) throw;
    pg::abort_transaction();
    return true;
  }
}

void await_upgrade(SetUp& set_up) {
  while (needs_upgrade(set_up)) {
    set_up.note_waiting("the destination's upgrade of pg_streams");
    set_up.worker().idle(std::chrono::seconds(1));
    if (set_up.worker().is_stale()) set_up.worker().refresh();
  }
}

// Preparing makes the apply hold changes back. A source of another history must not do that to the real stream.
void check_history(const SetUp& set_up) {
  const std::int32_t propagation_id = set_up.route().propagation_id;
  const auto replaces_history = [](const Operation& each) { return each.is_repair && each.step == Step::Prepare; };
  if (!queries::has_connected(propagation_id) ||
      std::ranges::any_of(queries::open_operations(propagation_id), replaces_history))
    return;
  try {
    propagation::check_history_for_copy(propagation_id, kNoScn);
  } catch (const Failure& failure) {
    // Preparing makes a queue that is missing.
    if (failure.sqlstate != sqlstate::kUndefinedObject) throw;
    pg::abort_transaction();
  }
}

void instantiation_main(runtime::Worker& worker) {
  SetUp set_up(worker);
  await_upgrade(set_up);
  check_history(set_up);
  while (true) {
    set_up.await([&]() -> std::optional<std::string> {
      if (set_up.prepare_new_operations()) return std::nullopt;
      return queries::start_point_blocker(set_up.route().capture_id).value_or("the capture");
    });
    const std::optional<Operation> operation = next_operation(set_up);
    if (!operation) {
      if (queries::retire_worker(worker.id())) return;
    } else if (operation->needs_snapshot()) {
      run_round(set_up, *operation);
    } else if (operation->step != Step::Prepare) {
      finish(set_up, *operation);
    }
  }
}

}  // namespace

STREAMS_EXPORT void streams_instantiation_main(Datum /*argument*/) {
  pg::entry([] { runtime::Worker::run(runtime::ProcessKind::Instantiation, instantiation_main); });
}

}  // namespace streams::setup
