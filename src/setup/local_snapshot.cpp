#include "pg/server.h"

#include "setup/local_snapshot.h"

#include "pg/compat.h"
#include "pg/function.h"
#include "pg/query.h"
#include "pg/wait.h"
#include "setup/local_reader.h"

extern "C" {
#include "replication/snapbuild.h"
}

namespace streams::setup {
namespace {

// A commit is in WAL before others can see it. Reading its rows in between would mark them as aborted.
void await_decoded_commits(Snapshot snapshot) {
  for (TransactionId xid = snapshot->xmin; NormalTransactionIdPrecedes(xid, snapshot->xmax);) {
    if (pg::call([&] { return !XidInMVCCSnapshot(xid, snapshot) && TransactionIdIsInProgress(xid); })) {
      pg::wait(pg::Milliseconds(5));
    } else {
      TransactionIdAdvance(xid);
    }
  }
}

// Nothing more is decoded, so the slot need hold only rows.
void release_wal() {
  SpinLockAcquire(&MyReplicationSlot->mutex);
  MyReplicationSlot->data.restart_lsn = InvalidXLogRecPtr;
  SpinLockRelease(&MyReplicationSlot->mutex);
  ReplicationSlotsComputeRequiredLSN();
}

}  // namespace

void LocalSnapshot::take(const std::function<void()>& first_look) {
  const std::string name = cat("pg_streams_copy_", MyProcPid);
  Snapshot snapshot = pg::call([&] {
    StartTransactionCommand();
    XactIsoLevel = XACT_REPEATABLE_READ;
    CheckLogicalDecodingRequirements();
    pg::create_ephemeral_slot(name.c_str());
    XLogReaderRoutine reader{read_local_xlog_page, wal_segment_open, wal_segment_close};
    LogicalDecodingContext* context =
        CreateInitDecodingContext("pg_streams", NIL, true, InvalidXLogRecPtr, &reader, nullptr, nullptr, nullptr);
    DecodingContextFindStartpoint(context);
    InvalidateCatalogSnapshot();
    Snapshot built = SnapBuildInitialSnapshot(context->snapshot_builder);
    RestoreTransactionSnapshot(built, MyProc);
    FreeDecodingContext(context);
    scn_ = Scn{MyReplicationSlot->data.confirmed_flush};
    release_wal();
    PushActiveSnapshot(GetTransactionSnapshot());
    return GetActiveSnapshot();
  });
  await_decoded_commits(snapshot);
  serialized_.resize(EstimateSnapshotSpace(snapshot));
  SerializeSnapshot(snapshot, serialized_.data());
  first_look();
  pg::commit_transaction();
}

std::vector<std::unique_ptr<TableReader>> LocalSnapshot::readers_of(std::span<const Oid> tables) {
  std::vector<std::unique_ptr<TableReader>> readers;
  for (const Oid table : tables) readers.push_back(std::make_unique<LocalReader>(*this, table, reader_));
  return readers;
}

void LocalSnapshot::release() {
  pg::call([] { ReplicationSlotRelease(); });
}

STREAMS_FUNCTION(next_transaction) { return TransactionIdGetDatum(ReadNextTransactionId()); }

}  // namespace streams::setup
