#include "pg/server.h"

#include "stamps/tombstones.h"

#include "pg/catalog_access.h"
#include "pg/function.h"
#include "pg/identity.h"

extern "C" {
#include "catalog/indexing.h"
}

namespace streams::stamps {
namespace {

// Of streams_catalog.tombstone.
enum TombstoneColumn : std::uint8_t { kStamp, kFamily, kKeyHash, kKey, kCounter, kLife, kTotal, kTombstoneColumns };

Relation open_tombstones() {
  Relation table = pg::call([] { return pg::open_own_table(kTombstoneTable.data(), RowExclusiveLock); });
  if (table == nullptr) throw Failure(sqlstate::kNotReady, "pg_streams is not installed, or awaits its update");
  return table;
}

}  // namespace

Stamp stamp_of_tombstone(HeapTuple row, TupleDesc shape) {
  bool is_null = false;
  return DatumGetInt64(pg::call([&] { return heap_getattr(row, kStamp + 1, shape, &is_null); }));
}

std::vector<Tombstones::Entry> Tombstones::read() const {
  Relation table = open_tombstones();
  TupleDesc shape = RelationGetDescr(table);
  SnapshotData dirty{};
  InitDirtySnapshot(dirty);
  std::array<ScanKeyData, 2> wanted{};
  SysScanDesc scan = pg::call([&] {
    ScanKeyInit(wanted.data(), kFamily + 1, BTEqualStrategyNumber, F_OIDEQ, ObjectIdGetDatum(table_.family));
    ScanKeyInit(&wanted[1], kKeyHash + 1, BTEqualStrategyNumber, F_INT8EQ, Int64GetDatum(hash_));
    const Oid index = get_relname_relid("tombstone_of_key", RelationGetNamespace(table));
    return systable_beginscan(table, index, true, &dirty, wanted.size(), wanted.data());
  });
  std::vector<Entry> entries;
  while (HeapTuple row = pg::call([&] { return systable_getnext(scan); })) {
    std::array<Datum, kTombstoneColumns> values{};
    std::array<bool, kTombstoneColumns> nulls{};
    pg::call([&] { heap_deform_tuple(row, shape, values.data(), nulls.data()); });
    if (!table_.is_same(key_, table_.from_texts(values[kKey]))) continue;
    entries.push_back(
        {row->t_self,
         DatumGetInt64(values[kStamp]),
         DatumGetInt32(values[kCounter]),
         {DatumGetInt64(values[kLife]), Amount::of({values[kTotal], nulls[kTotal]}, *TupleDescAttr(shape, kTotal))},
         TransactionIdIsCurrentTransactionId(HeapTupleHeaderGetXmin(row->t_data)),
         TransactionIdIsValid(dirty.xmin) || TransactionIdIsValid(dirty.xmax)});
  }
  pg::call([&] {
    systable_endscan(scan);
    table_close(table, NoLock);
  });
  return entries;
}

void Tombstones::add(Stamp stamp, int counter, const Tally<Amount>& tally) const {
  std::array<Datum, kTombstoneColumns> values{Int64GetDatum(stamp),
                                              ObjectIdGetDatum(table_.family),
                                              Int64GetDatum(hash_),
                                              table_.to_texts(key_),
                                              Int32GetDatum(counter),
                                              Int64GetDatum(tally.life),
                                              tally.total.value_or(Amount{}).numeric};
  std::array<bool, kTombstoneColumns> nulls{};
  nulls[kTotal] = !tally.total;
  Relation table = open_tombstones();
  pg::call([&] {
    CatalogTupleInsert(table, heap_form_tuple(RelationGetDescr(table), values.data(), nulls.data()));
    table_close(table, NoLock);
  });
}

bool Tombstones::remove(const Entry& entry) {
  if (entry.is_unsettled) return false;
  Relation table = open_tombstones();
  return pg::call([&] {
    if (entry.is_own) CommandCounterIncrement();
    ItemPointerData place = entry.place;
    TM_FailureData failure;
    const TM_Result result =
        table_tuple_delete(table, &place, GetCurrentCommandId(true), nullptr, InvalidSnapshot, false, &failure, false);
    table_close(table, NoLock);
    return result == TM_Ok;
  });
}

// hash_key(table, key), for a tombstone of another database.
STREAMS_FUNCTION(hash_key) {
  Relation relation = pg::call([&] { return table_open(PG_GETARG_OID(0), AccessShareLock); });
  std::int64_t hash = 0;
  if (const auto table = StampedTable::of(relation)) {
    pg::run_as(relation->rd_rel->relowner, [&] { hash = table->hash(table->from_texts(PG_GETARG_DATUM(1))); });
  }
  pg::call([&] { table_close(relation, NoLock); });
  return Int64GetDatum(hash);
}

}  // namespace streams::stamps
