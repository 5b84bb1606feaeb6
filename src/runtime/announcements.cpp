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
  bool holds_queues = false;
  bool holds_captures = false;
} open_change;

void finish_change() {
  DatabaseState& database = *open_change.database;
  // In this order, so that nobody finds both no hold and no news.
  ++database.generation;
  if (open_change.holds_queues) --database.queue_holds;
  if (open_change.holds_captures) --database.capture_holds;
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

STREAMS_FUNCTION(hold_queues) {
  announce_at_commit();
  if (!std::exchange(open_change.holds_queues, true)) ++open_change.database->queue_holds;
  return pg::kVoid;
}

STREAMS_FUNCTION(hold_captures) {
  announce_at_commit();
  if (!std::exchange(open_change.holds_captures, true)) ++open_change.database->capture_holds;
  return LSNGetDatum(raw(pg::wal_end()));
}

STREAMS_FUNCTION(flush_wal) { return LSNGetDatum(raw(pg::flush_wal())); }

STREAMS_FUNCTION(request_mark) {
  const Scn wanted{PG_GETARG_LSN(0)};
  DatabaseState& database = pin_database();
  Scn requested = database.requested_mark;
  while (requested < wanted && !database.requested_mark.compare_exchange_weak(requested, wanted)) {
  }
  wake_workers(database.id);
  unpin_database(database);
  return pg::kVoid;
}

}  // namespace streams::runtime
