#include "pg/server.h"

#include "runtime/server_start.h"

#include "pg/function.h"
#include "pg/wal.h"

extern "C" {
#include "catalog/pg_control.h"
#include "utils/uuid.h"
}

namespace streams::runtime {
namespace {

pg_uuid_t token_of_this_start;

// One of these lies between the changes of any two starts. Crash recovery ends with a shutdown checkpoint too, and
// before that it writes over a torn record, which another copy of the files may have had whole.
bool marks_a_stop(XLogReaderState* reader) {
  const int kind = XLogRecGetInfo(reader) & ~XLR_INFO_MASK;
  return XLogRecGetRmid(reader) == RM_XLOG_ID &&
         (kind == XLOG_CHECKPOINT_SHUTDOWN || kind == XLOG_END_OF_RECOVERY || kind == XLOG_OVERWRITE_CONTRECORD);
}

}  // namespace

void draw_start_token() {
  if (!pg_strong_random(&token_of_this_start, sizeof token_of_this_start)) {
    ereport(FATAL, errmsg("could not generate a random token for pg_streams"));
  }
}

STREAMS_FUNCTION(start_token) { return UUIDPGetDatum(&token_of_this_start); }

STREAMS_FUNCTION(next_stop_in_wal) {
  const std::optional<Scn> stop = pg::find_record(Scn{PG_GETARG_LSN(0)}, marks_a_stop);
  return pg::result(fcinfo, stop);
}

}  // namespace streams::runtime
