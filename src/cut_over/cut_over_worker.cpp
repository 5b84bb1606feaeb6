#include "pg/server.h"

#include "cut_over/cut_over_worker.h"

#include "cut_over/fence.h"
#include "cut_over/queries.h"
#include "pg/function.h"
#include "pg/query.h"
#include "pg/settings.h"
#include "pg/wait.h"
#include "runtime/fault_point.h"
#include "runtime/standbys.h"

namespace streams::cut_over {
namespace {

using namespace std::chrono_literals;
using runtime::FaultPoint;
using runtime::reach;

// An advisory lock outlasts an abort. Its last field is one that SQL cannot give.
bool lock_out_other_workers(bool only_tests) {
  LOCKTAG tag;
  SET_LOCKTAG_ADVISORY(tag, MyDatabaseId, 0, 0, 3);
  return pg::call([&] {
    const bool is_free = LockAcquire(&tag, ExclusiveLock, true, only_tests) != LOCKACQUIRE_NOT_AVAIL;
    if (is_free && only_tests) LockRelease(&tag, ExclusiveLock, true);
    return is_free;
  });
}

void prepare(const runtime::WorkerArguments& arguments) {
  queries::note_step("large objects to be copied");
  const std::string versions = queries::large_object_versions();
  queries::sync_large_objects(std::nullopt);

  queries::note_step("the destination's own writers to end");
  runtime::await_standbys();
  queries::fence_destination();
  reach(FaultPoint::CutOverAfterDestinationFenced);
  if (arguments.falls_back && !queries::has_bare_end()) {
    queries::note_step("the way back to be set up");
    queries::start_way_back();
    while (const auto obstacle = queries::way_back_obstacle()) queries::note_step(cat("the way back: ", *obstacle));
  }
  reach(FaultPoint::CutOverAfterWayBack);
  queries::note_step("the stream to catch up");
  queries::deliver();

  queries::note_step("the open transactions that write");
  const bool is_source = !queries::close_bare_source();
  if (is_source) pg::in_transaction(close_gate);
  reach(FaultPoint::CutOverAfterWritersPaused);
  queries::note_step("the last changes to arrive");
  const Scn delivered = queries::deliver();
  queries::check_again(arguments.checked_catalog_version);
  queries::sync_large_objects(versions);
  reach(FaultPoint::CutOverAfterDelivery);
  queries::confirm(delivered);
  reach(FaultPoint::CutOverBeforeDecision);
  queries::decide();
  if (is_source) pg::in_transaction(open_gate);
  reach(FaultPoint::CutOverAfterDecision);
}

// Returns whether the body has succeeded.
template <typename Body>
bool attempt(Body&& body) {
  try {
    body();
    return true;
  } catch (const Failure& failure) {
    pg::abort_transaction();
    // An abort opens the gate, but there may have been no transaction to abort.
    LockReleaseSession(DEFAULT_LOCKMETHOD);
    pg::report(LOG, cat("cut-over: ", failure.describe()));
    queries::note_failure(failure);
    return false;
  }
}

void settle() {
  queries::give_up_if_undecided();
  runtime::await_standbys();
  bool is_settled = false;
  const auto tell_destination = [&] {
    pg::begin_transaction();
    const bool is_last = queries::settle();
    reach(FaultPoint::CutOverAfterDestinationTold);
    pg::commit_transaction();
    is_settled = is_last;
  };
  while (!is_settled) {
    if (!attempt(tell_destination)) pg::wait(500ms);
  }
}

std::optional<runtime::ChildWorker> start_worker(runtime::WorkerArguments arguments) {
  arguments.database = MyDatabaseId;
  return runtime::ChildWorker::start("cut-over", "streams_cut_over_main", arguments);
}

}  // namespace

bool watch_unsettled() {
  static std::optional<runtime::ChildWorker> settler;
  if (!queries::is_unsettled()) return false;
  if (!(settler && settler->is_alive()) && lock_out_other_workers(true)) settler = start_worker({});
  return true;
}

// With no propagation, it only settles what another has left.
STREAMS_EXPORT void streams_cut_over_main(Datum /*argument*/) {
  pg::entry([] {
    const runtime::WorkerArguments arguments = runtime::my_arguments();
    runtime::connect_worker(arguments.database);
    // After a failover, a synchronous standby must know of each step.
    pg::pin_setting("synchronous_commit", "on");
    pg::in_transaction([] { lock_out_other_workers(false); });
    if (arguments.process_id != 0) {
      queries::begin(arguments.process_id, arguments.falls_back);
      attempt([&] { prepare(arguments); });
    }
    settle();
  });
}

// The worker has gone when this ends, however it ends.
STREAMS_FUNCTION(run_cut_over) {
  const auto deadline = pg::Clock::now() + std::chrono::duration_cast<pg::Milliseconds>(
                                               std::chrono::duration<double>(PG_GETARG_FLOAT8(2)));
  const std::optional<runtime::ChildWorker> worker = start_worker({.process_id = PG_GETARG_INT32(0),
                                                                   .falls_back = PG_GETARG_BOOL(1),
                                                                   .checked_catalog_version = PG_GETARG_INT64(3)});
  if (!worker) throw runtime::no_free_worker("the cut-over");
  worker->end_with_this_process();
  try {
    while (worker->is_alive() && pg::Clock::now() < deadline)
      pg::wait(std::min<pg::Milliseconds>(pg::until(deadline), 1s));
  } catch (...) {
    worker->end();
    throw;
  }
  const bool has_ended = !worker->is_alive();
  worker->end();
  return BoolGetDatum(has_ended);
}

}  // namespace streams::cut_over
