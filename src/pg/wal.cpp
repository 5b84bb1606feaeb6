#include "pg/server.h"

#include "pg/wal.h"

namespace streams::pg {

LocalLsn wal_end() {
  // At the start of a page the insert position is past the header, where no flush can reach until more is written.
  const XLogRecPtr next = GetXLogInsertRecPtr();
  const XLogRecPtr page = next - next % XLOG_BLCKSZ;
  const bool starts_segment = XLogSegmentOffset(page, wal_segment_size) == 0;
  return LocalLsn{next - page == (starts_segment ? SizeOfXLogLongPHD : SizeOfXLogShortPHD) ? page : next};
}

LocalLsn flush_wal() {
  if (RecoveryInProgress()) {
    throw Failure(sqlstate::kNotReady, "pg_streams does not run on a standby", "Call this on the primary server.");
  }
  const LocalLsn end = wal_end();
  call([&] { XLogFlush(raw(end)); });
  return end;
}

LocalLsn flush_later() {
  const LocalLsn end = wal_end();
  XLogSetAsyncXactLSN(raw(end));
  return end;
}

LocalLsn durable_wal() {
  XLogRecPtr durable = GetFlushRecPtr(nullptr);
  // The setting is this process's, which may not have seen a reload yet; the shared flag is the checkpointer's.
  const bool is_named = SyncRepStandbyNames != nullptr && SyncRepStandbyNames[0] != '\0';
  const bool is_shared = (WalSndCtl->sync_standbys_status & SYNC_STANDBY_INIT) != 0;
  if (is_shared ? (WalSndCtl->sync_standbys_status & SYNC_STANDBY_DEFINED) != 0 : is_named) {
    LWLockAcquire(SyncRepLock, LW_SHARED);
    durable = std::min(durable, WalSndCtl->lsn[SYNC_REP_WAIT_FLUSH]);
    LWLockRelease(SyncRepLock);
  }
  return LocalLsn{durable};
}

LocalLsn flushed_through(pid_t sender) {
  XLogRecPtr flushed = InvalidXLogRecPtr;
  for (int i = 0; i < max_wal_senders; ++i) {
    WalSnd& state = WalSndCtl->walsnds[i];
    SpinLockAcquire(&state.mutex);
    if (state.pid == sender) flushed = state.flush;
    SpinLockRelease(&state.mutex);
  }
  return LocalLsn{flushed};
}

std::optional<Scn> find_record(Scn from, bool (*is_wanted)(XLogReaderState*)) {
  const XLogRecPtr end = raw(flush_wal());
  if (raw(from) >= end) return std::nullopt;
  const XLogRecPtr found = call([&] {
    ReadLocalXLogPageNoWaitPrivate reading{};
    XLogReaderRoutine routine{read_local_xlog_page_no_wait, wal_segment_open, wal_segment_close};
    XLogReaderState* reader = XLogReaderAllocate(wal_segment_size, nullptr, &routine, &reading);
    if (reader == nullptr) ereport(ERROR, errcode(ERRCODE_OUT_OF_MEMORY), errmsg("out of memory"));
    bool is_found = false;
    char* error = nullptr;
    for (bool has_more = XLogFindNextRecord(reader, raw(from)) != InvalidXLogRecPtr; has_more && !is_found;) {
      CHECK_FOR_INTERRUPTS();
      if (XLogReadRecord(reader, &error) == nullptr) {
        ereport(ERROR, errcode(ERRCODE_DATA_CORRUPTED),
                errmsg("could not read WAL: %s", error != nullptr ? error : ""));
      }
      is_found = is_wanted(reader);
      has_more = reader->EndRecPtr < end;
    }
    const XLogRecPtr start = is_found ? reader->ReadRecPtr : InvalidXLogRecPtr;
    XLogReaderFree(reader);
    return start;
  });
  return found == InvalidXLogRecPtr ? std::nullopt : std::optional(Scn{found});
}

}  // namespace streams::pg
