// An instantiation worker carries out one destination's operations, in order, and is gone when they are done. All that
// it needs to go on after a crash is in the catalogs of the two ends.
#include "pg/server.h"

#include "setup/round.h"
#include "pg/query.h"
#include "pg/wal.h"
#include "propagation/handshake.h"

namespace streams::instantiate {
namespace {

std::optional<Operation> next_operation(const SetUp& set_up) {
  for (const auto& [id, mode, step, parallelism] : pg::query<std::int32_t, std::string, std::string, std::int32_t>(
           R"(SELECT operation_id, mode,
                     CASE WHEN step = 'COPY' AND NOT EXISTS (
                              SELECT FROM streams_catalog.table_copy c
                              WHERE c.operation_id = o.operation_id AND status IN ('PENDING', 'COPYING'))
                          THEN 'FINISH' ELSE step END,
                     (options -> 'parallelism')::int
              FROM streams_catalog.operation o WHERE propagation_id = $1 AND step <> 'DONE'
              ORDER BY step IN ('FINISH', 'CATCH UP'), operation_id LIMIT 1)",
           set_up.route().propagation_id)) {
    return Operation{id, mode, step, parallelism};
  }
  return std::nullopt;
}

void lead_back(SetUp& set_up, const std::string& request) {
  std::string is_first = "true";
  set_up.await([&] {
    return set_up.ask("SELECT streams_catalog.receiver_lead_back($1::jsonb, $2::boolean)",
                      {request, std::exchange(is_first, "false")});
  });
}

void finish(SetUp& set_up, const Operation& operation) {
  const auto [request, is_two_way] = pg::query<std::string, bool>(
                                         "SELECT request, (request -> 'bi_directional')::boolean FROM "
                                         "streams_catalog.operation_request($1) AS request",
                                         operation.id)
                                         .at(0);
  if (is_two_way) lead_back(set_up, request);
  pg::execute("SELECT streams_catalog.request_mark(streams_catalog.flush_wal())");
  bool is_catching_up = false;
  set_up.await([&, &request = request] {
    auto awaited = set_up.ask("SELECT streams_catalog.receiver_finish($1::jsonb)", {request});
    if (awaited > "" && !std::exchange(is_catching_up, true)) {
      pg::execute("UPDATE streams_catalog.operation SET step = 'CATCH UP' WHERE operation_id = $1", operation.id);
    }
    return awaited;
  });
  pg::execute("SELECT streams_catalog.note_finished($1)", operation.id);
}

bool needs_upgrade(SetUp& set_up) {
  try {
    return propagation::upgrade_needed(set_up.ask(propagation::kVersionQuery, {}).value_or("")).has_value();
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

// Preparing has the apply hold changes back, which a database of another history must not do to the stream.
void check_history(const SetUp& set_up) {
  const std::int32_t propagation_id = set_up.route().propagation_id;
  if (!pg::query_value<bool>(
          "SELECT destination_identity IS NOT NULL FROM streams_catalog.propagation WHERE process_id = $1",
          propagation_id)) {
    return;
  }
  try {
    propagation::check_history_for_copy(propagation_id, core::kNoScn);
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
      if (set_up.attend()) return std::nullopt;
      return pg::query_value<std::string>("SELECT coalesce(streams_catalog.start_blocker(false), 'the capture')");
    });
    const std::optional<Operation> operation = next_operation(set_up);
    if (!operation) {
      if (pg::query_value<bool>("SELECT streams_catalog.retire_worker($1)", worker.id())) return;
    } else if (operation->step == "DEFINE" || operation->step == "COPY") {
      run_round(set_up, *operation);
    } else if (operation->step != "PREPARE") {
      finish(set_up, *operation);
    }
  }
}

}  // namespace

STREAMS_EXPORT void streams_instantiation_main(Datum /*argument*/) {
  pg::entry([] { runtime::Worker::run(runtime::ProcessKind::Instantiation, instantiation_main); });
}

}  // namespace streams::instantiate
