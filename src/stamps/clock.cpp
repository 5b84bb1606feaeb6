#include "pg/server.h"

#include "stamps/clock.h"

#include "pg/catalog_access.h"
#include "pg/function.h"
#include "runtime/registry.h"

namespace streams::stamps {
namespace {

struct WriterRow {
  TransactionId read_by = InvalidTransactionId;
  std::int32_t number = -1;
  Stamp floor = kUnstamped;
  bool is_joining = false;
};

// Without SQL, since every writing transaction comes here.
WriterRow read_writer() {
  // With an ID, the transaction holds back the promise of any floor that it does not see.
  WriterRow writer{pg::call([] { return GetTopTransactionId(); })};
  pg::call([&] {
    Relation table = pg::open_own_table("writer", AccessShareLock);
    if (table == nullptr) return;
    Snapshot now = RegisterSnapshot(GetLatestSnapshot());
    SysScanDesc scan =
        systable_beginscan(table, get_relname_relid("writer_pkey", RelationGetNamespace(table)), true, now, 0, nullptr);
    if (HeapTuple row = systable_getnext(scan)) {
      bool is_null = false;
      writer.number = DatumGetInt32(heap_getattr(row, 1, RelationGetDescr(table), &is_null));
      writer.floor = DatumGetInt64(heap_getattr(row, 2, RelationGetDescr(table), &is_null));
      writer.is_joining = DatumGetBool(heap_getattr(row, 3, RelationGetDescr(table), &is_null));
    }
    systable_endscan(scan);
    UnregisterSnapshot(now);
    table_close(table, AccessShareLock);
  });
  if (writer.number < 0) {
    writer.number = pg::with_catalog_rights([] {
      return pg::query_value<std::int32_t>("SELECT streams_catalog.writer_number(streams_catalog.global_name())");
    });
  }
  return writer;
}

std::int64_t tick(Stamp floor) {
  constexpr TimestampTz kYear2020 = 7305 * USECS_PER_DAY;
  const std::int64_t least = std::max(GetCurrentTimestamp() - kYear2020, time_of(floor) + 1);
  std::atomic<std::int64_t>& shared = runtime::registry().last_stamp_time;
  std::int64_t last = shared;
  while (!shared.compare_exchange_weak(last, std::max(last + 1, least))) {
  }
  return std::max(last + 1, least);
}

}  // namespace

Stamp next_stamp() {
  static WriterRow writer;
  if (writer.read_by == InvalidTransactionId || writer.read_by != GetTopTransactionIdIfAny()) writer = read_writer();
  if (writer.is_joining) {
    throw Failure(sqlstate::kReadOnly, "this database is still joining its group, and takes no writes",
                  "Call streams_adm.wait_for_sync at the member that has added it.");
  }
  return stamp_at(tick(writer.floor), writer.number);
}

// next_floor(floor): a stamp that is above it, and below all that the clock gives from now on.
STREAMS_FUNCTION(next_floor) { return Int64GetDatum(stamp_at(tick(PG_GETARG_INT64(0)), 0)); }

}  // namespace streams::stamps
