// Positions in this server's WAL.
#pragma once

#include "pg/guard.h"

namespace streams::pg {

// The end of the last record written.
LocalLsn wal_end();

// Flushes all WAL and returns its end.
LocalLsn flush_wal();

// Has the WAL writer flush all WAL soon, and returns its end.
LocalLsn flush_later();

// How much WAL is flushed here, and on the synchronous standbys if there are any.
LocalLsn durable_wal();

// How much WAL the standby of that WAL sender has reported as flushed.
LocalLsn flushed_through(pid_t sender);

// The start of the first wanted record from the SCN on, if the WAL written so far has one. A slot must hold that WAL.
std::optional<Scn> find_record(Scn from, bool (*is_wanted)(XLogReaderState*));

// The end of this process's last commit.
inline LocalLsn last_commit() { return LocalLsn{XactLastCommitEnd}; }

}  // namespace streams::pg
