#include "pg/server.h"

#include "runtime/announcements.h"

#include "pg/function.h"
#include "pg/wal.h"
#include "runtime/registry.h"

namespace streams::runtime {
namespace {

// What the current transaction has done to its database's entry.
struct OpenChange {
  DatabaseState* database = nullptr;
  bool suspends_release = false;
  bool suspends_captures = false;
} open_change;

void finish_change() {
  DatabaseState& database = *open_change.database;
  // The generation moves first. A worker that finds the suspension over is then sure to see the change.
  ++database.generation;
  if (open_change.suspends_release) --database.release_suspensions;
  if (open_change.suspends_captures) --database.capture_suspensions;
  open_change = {};
  wake_workers(database.id);
  unpin_database(database);
}

// The server wakes only its own WAL senders when WAL is flushed.
void wake_captures() {
  static XLogRecPtr announced_commit = InvalidXLogRecPtr;
  if (std::exchange(announced_commit, XactLastCommitEnd) == XactLastCommitEnd) return;
  for (WorkerState& worker : registry().workers()) {
    if (worker.database == MyDatabaseId && worker.awaits_commit && worker.awaits_commit.exchange(false)) {
      pg::wake(worker.waiter);
    }
  }
}

void on_transaction_event(XactEvent event, void* /*argument*/) {
  if (event == XACT_EVENT_COMMIT) wake_captures();
  if (open_change.database == nullptr) return;
  if (event == XACT_EVENT_COMMIT || event == XACT_EVENT_ABORT) finish_change();
  if (event == XACT_EVENT_PRE_PREPARE) {
    ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
            errmsg("cannot PREPARE a transaction that has changed the configuration of pg_streams"));
  }
}

}  // namespace

void install_commit_hook() { RegisterXactCallback(on_transaction_event, nullptr); }

void announce_at_commit(Oid database) {
  if (open_change.database == nullptr) open_change.database = &pin_database(database);
}

STREAMS_FUNCTION(announce_change) {
  announce_at_commit();
  return PointerGetDatum(nullptr);
}

STREAMS_FUNCTION(suspend_queue_release) {
  announce_at_commit();
  if (!std::exchange(open_change.suspends_release, true)) ++open_change.database->release_suspensions;
  return pg::kVoid;
}

STREAMS_FUNCTION(suspend_captures) {
  announce_at_commit();
  if (!std::exchange(open_change.suspends_captures, true)) ++open_change.database->capture_suspensions;
  return LSNGetDatum(raw(pg::wal_end()));
}

STREAMS_FUNCTION(flush_wal) { return LSNGetDatum(raw(pg::flush_wal())); }

STREAMS_FUNCTION(request_retry) {
  DatabaseState& database = pin_database();
  database.wants_retry = true;
  // It wakes the manager.
  unpin_database(database);
  return pg::kVoid;
}

// With no SCN, it is for the downstream captures, each of which then makes a mark at its source.
STREAMS_FUNCTION(request_mark) {
  const Scn wanted{PG_GETARG_LSN(0)};
  DatabaseState& database = pin_database();
  Scn requested = database.requested_mark;
  while (requested < wanted && !database.requested_mark.compare_exchange_weak(requested, wanted)) {
  }
  if (wanted == kNoScn) ++database.mark_requests;
  wake_workers(database.id);
  unpin_database(database);
  return pg::kVoid;
}

}  // namespace streams::runtime
