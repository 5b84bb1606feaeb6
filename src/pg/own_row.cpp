#include "pg/server.h"

#include "pg/own_row.h"

#include "pg/compat.h"

namespace streams::pg {
namespace {

void index_new_version(Relation table, TupleTableSlot* row, IndexWork work) {
  EState* estate = CreateExecutorState();
  ResultRelInfo* info = makeNode(ResultRelInfo);
  InitResultRelInfo(info, table, 0, nullptr, 0);
  ExecOpenIndices(info, false);
  insert_index_entries(info, row, estate, false, work);
  ExecCloseIndices(info);
  FreeExecutorState(estate);
}

}  // namespace

OwnRow::OwnRow(const char* table, const char* index, std::initializer_list<Field> key) {
  call([&] {
    table_ = table_openrv(makeRangeVar(pstrdup("streams_catalog"), pstrdup(table), -1), AccessShareLock);
    row_ = MakeSingleTupleTableSlot(RelationGetDescr(table_), &TTSOpsHeapTuple);
    auto* scan_keys = static_cast<ScanKey>(palloc(key.size() * sizeof(ScanKeyData)));
    int count = 0;
    for (const auto& [column, wanted] : key) {
      ScanKeyInit(&scan_keys[count++], number_of(column), BTEqualStrategyNumber, F_INT4EQ, wanted.value);
    }
    const Oid index_id = get_relname_relid(index, RelationGetNamespace(table_));
    CommandCounterIncrement();
    Snapshot now = RegisterSnapshot(GetLatestSnapshot());
    SysScanDesc scan = systable_beginscan(table_, index_id, OidIsValid(index_id), now, count, scan_keys);
    HeapTuple found = systable_getnext(scan);
    exists_ = found != nullptr;
    if (exists_) ExecStoreHeapTuple(heap_copytuple(found), row_, true);
    systable_endscan(scan);
    UnregisterSnapshot(now);
  });
}

AttrNumber OwnRow::number_of(const char* column) const {
  const int number = attnameAttNum(table_, column, false);
  if (number == InvalidAttrNumber) elog(ERROR, "%s has no column %s", RelationGetRelationName(table_), column);
  return static_cast<AttrNumber>(number);
}

bool OwnRow::update(std::initializer_list<Field> fields) {
  return call([&] {
    LockRelation(table_, RowExclusiveLock);
    ItemPointerData place = row_->tts_tid;
    slot_getallattrs(row_);
    for (const auto& [column, changed] : fields) {
      if (changed.is_null) continue;
      row_->tts_values[number_of(column) - 1] = changed.value;
      row_->tts_isnull[number_of(column) - 1] = false;
    }
    ExecStoreHeapTuple(heap_form_tuple(row_->tts_tupleDescriptor, row_->tts_values, row_->tts_isnull), row_, true);
    IndexWork work = IndexWork::None;
    if (update_tuple(table_, &place, row_, GetCurrentCommandId(true), GetActiveSnapshot(), &work) != TM_Ok)
      return false;
    if (work != IndexWork::None) index_new_version(table_, row_, work);
    return true;
  });
}

void OwnRow::close() {
  call([&] {
    ExecDropSingleTupleTableSlot(row_);
    table_close(table_, NoLock);
  });
}

}  // namespace streams::pg
