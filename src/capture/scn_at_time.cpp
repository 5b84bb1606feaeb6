#include "pg/server.h"

#include "pg/function.h"
#include "pg/wal.h"

namespace streams::capture {
namespace {

// Zero unless the record is a commit.
TimestampTz commit_time_of(XLogReaderState* reader) {
  const int operation = XLogRecGetInfo(reader) & XLOG_XACT_OPMASK;
  const bool is_commit = operation == XLOG_XACT_COMMIT || operation == XLOG_XACT_COMMIT_PREPARED;
  if (XLogRecGetRmid(reader) != RM_XACT_ID || !is_commit) return 0;
  return reinterpret_cast<xl_xact_commit*>(XLogRecGetData(reader))->xact_time;
}

}  // namespace

// scn_at_time(from_record, time): reads WAL up to the first commit at or after the time, and returns the SCN before it.
// Returns zero unless an earlier commit shows that this WAL reaches back to the time.
STREAMS_FUNCTION(scn_at_time) {
  const XLogRecPtr end = raw(pg::flush_wal());
  return pg::call([&] {
    XLogReaderRoutine routine{read_local_xlog_page, wal_segment_open, wal_segment_close};
    XLogReaderState* reader = XLogReaderAllocate(wal_segment_size, nullptr, &routine, nullptr);
    if (reader == nullptr) ereport(ERROR, errcode(ERRCODE_OUT_OF_MEMORY), errmsg("out of memory"));
    XLogRecPtr passed = PG_GETARG_LSN(0);
    bool reaches_back = false;
    XLogBeginRead(reader, passed);
    for (; passed < end; passed = reader->EndRecPtr) {
      CHECK_FOR_INTERRUPTS();
      char* error = nullptr;
      if (XLogReadRecord(reader, &error) == nullptr) {
        ereport(ERROR, errcode(ERRCODE_DATA_CORRUPTED),
                errmsg("could not read WAL: %s", error != nullptr ? error : ""));
      }
      if (commit_time_of(reader) >= PG_GETARG_TIMESTAMPTZ(1)) break;
      reaches_back |= commit_time_of(reader) != 0;
    }
    XLogReaderFree(reader);
    return LSNGetDatum(reaches_back ? passed : InvalidXLogRecPtr);
  });
}

}  // namespace streams::capture
