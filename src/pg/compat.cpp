#include "pg/server.h"

#include "pg/compat.h"

extern "C" {
#include "catalog/pg_constraint.h"
}

#if PG_VERSION_NUM < 150000
#error "pg_streams needs PostgreSQL 15 or later"
#endif

namespace streams::pg {

bool owns_database(Oid database) {
#if PG_VERSION_NUM >= 160000
  return object_ownercheck(DatabaseRelationId, database, GetUserId());
#else
  return pg_database_ownercheck(database, GetUserId());
#endif
}

#if PG_VERSION_NUM >= 170000
HeapTuple old_tuple_of(ReorderBufferChange* change) { return change->data.tp.oldtuple; }
HeapTuple new_tuple_of(ReorderBufferChange* change) { return change->data.tp.newtuple; }
void create_ephemeral_slot(const char* name) { ReplicationSlotCreate(name, true, RS_EPHEMERAL, false, false, false); }
#else
HeapTuple old_tuple_of(ReorderBufferChange* change) {
  return change->data.tp.oldtuple != nullptr ? &change->data.tp.oldtuple->tuple : nullptr;
}
HeapTuple new_tuple_of(ReorderBufferChange* change) {
  return change->data.tp.newtuple != nullptr ? &change->data.tp.newtuple->tuple : nullptr;
}
void create_ephemeral_slot(const char* name) { ReplicationSlotCreate(name, true, RS_EPHEMERAL, false); }
#endif

std::uint64_t storage_of(const ReorderBufferChange& change) {
#if PG_VERSION_NUM >= 160000
  return std::uint64_t{change.data.tp.rlocator.spcOid} << 32U | change.data.tp.rlocator.relNumber;
#else
  return std::uint64_t{change.data.tp.relnode.spcNode} << 32U | change.data.tp.relnode.relNode;
#endif
}

bool walk_expression(Node* node, bool (*walker)(Node*, void*), void* context) {
#if PG_VERSION_NUM >= 160000
  return expression_tree_walker(node, walker, context);
#else
  return expression_tree_walker(node, reinterpret_cast<bool (*)()>(reinterpret_cast<void (*)()>(walker)), context);
#endif
}

bool walk_raw_expression(Node* node, bool (*walker)(Node*, void*), void* context) {
#if PG_VERSION_NUM >= 160000
  return raw_expression_tree_walker(node, walker, context);
#else
  return raw_expression_tree_walker(node, reinterpret_cast<bool (*)()>(reinterpret_cast<void (*)()>(walker)), context);
#endif
}

bool is_never_null(Relation table, int attribute) {
#if PG_VERSION_NUM >= 180000
  return TupleDescCompactAttr(RelationGetDescr(table), attribute)->attnullability == ATTNULLABLE_VALID;
#else
  return TupleDescAttr(RelationGetDescr(table), attribute)->attnotnull;
#endif
}

bool is_never_null(Oid table, int attribute) {
  const auto number = static_cast<AttrNumber>(attribute + 1);
#if PG_VERSION_NUM >= 180000
  HeapTuple constraint = findNotNullConstraintAttnum(table, number);
  return constraint != nullptr && reinterpret_cast<Form_pg_constraint>(GETSTRUCT(constraint))->convalidated;
#else
  HeapTuple column = SearchSysCacheCopyAttNum(table, number);
  return column != nullptr && reinterpret_cast<Form_pg_attribute>(GETSTRUCT(column))->attnotnull;
#endif
}

bool is_invalidated(const ReplicationSlotPersistentData& slot) {
#if PG_VERSION_NUM >= 160000
  return slot.invalidated != RS_INVAL_NONE;
#else
  return slot.invalidated_at != InvalidXLogRecPtr;
#endif
}

#if PG_VERSION_NUM >= 170000
void set_slot_synchronized(const char* name, bool is_wanted) {
  bool has_changed = false;
  LWLockAcquire(ReplicationSlotControlLock, LW_SHARED);
  if (ReplicationSlot* slot = SearchNamedReplicationSlot(name, false)) {
    SpinLockAcquire(&slot->mutex);
    has_changed = slot->data.persistency == RS_PERSISTENT && slot->data.failover != is_wanted;
    if (has_changed) {
      slot->data.failover = is_wanted;
      slot->dirty = slot->just_dirtied = true;
    }
    SpinLockRelease(&slot->mutex);
  }
  LWLockRelease(ReplicationSlotControlLock);
  if (has_changed) CheckPointReplicationSlots(false);
}

bool is_synchronized_copy(const ReplicationSlotPersistentData& slot) { return slot.synced != 0; }
#else
void set_slot_synchronized(const char* /*name*/, bool /*is_wanted*/) {}

bool is_synchronized_copy(const ReplicationSlotPersistentData& /*slot*/) { return false; }
#endif

void acquire_slot(const char* name) {
#if PG_VERSION_NUM >= 180000
  ReplicationSlotAcquire(name, true, true);
#else
  ReplicationSlotAcquire(name, true);
#endif
}

ssize_t write_file(File file, const char* bytes, std::size_t count, off_t offset) {
#if PG_VERSION_NUM >= 160000
  return FileWrite(file, bytes, count, offset, WAIT_EVENT_BUFFILE_WRITE);
#else
  return FileWrite(file, const_cast<char*>(bytes), static_cast<int>(count), offset, WAIT_EVENT_BUFFILE_WRITE);
#endif
}

ssize_t read_file(File file, char* bytes, std::size_t count, off_t offset) {
  return FileRead(file, bytes, static_cast<int>(count), offset, WAIT_EVENT_BUFFILE_READ);
}

void init_range_table(EState* estate, Relation table, Bitmapset* written_columns) {
  RangeTblEntry* entry = makeNode(RangeTblEntry);
  entry->rtekind = RTE_RELATION;
  entry->relid = RelationGetRelid(table);
  entry->relkind = table->rd_rel->relkind;
  entry->rellockmode = RowExclusiveLock;
#if PG_VERSION_NUM >= 160000
  List* permissions = NIL;
  RTEPermissionInfo* columns = addRTEPermissionInfo(&permissions, entry);
#else
  RangeTblEntry* columns = entry;
#endif
  columns->insertedCols = written_columns;
  columns->updatedCols = written_columns;
#if PG_VERSION_NUM >= 180000
  ExecInitRangeTable(estate, lappend(NIL, entry), permissions, bms_make_singleton(1));
#elif PG_VERSION_NUM >= 160000
  ExecInitRangeTable(estate, lappend(NIL, entry), permissions);
#else
  ExecInitRangeTable(estate, lappend(NIL, entry));
#endif
}

void init_recheck_state(EPQState* recheck, EState* estate) {
#if PG_VERSION_NUM >= 160000
  EvalPlanQualInit(recheck, estate, nullptr, NIL, -1, NIL);
#else
  EvalPlanQualInit(recheck, estate, nullptr, NIL, -1);
#endif
}

IndexScanDesc begin_index_scan(Relation table, Relation index, Snapshot snapshot, int key_count) {
#if PG_VERSION_NUM >= 180000
  return index_beginscan(table, index, snapshot, nullptr, key_count, 0);
#else
  return index_beginscan(table, index, snapshot, key_count, 0);
#endif
}

TM_Result update_tuple(Relation table, ItemPointer old_tid, TupleTableSlot* row, CommandId command, Snapshot snapshot,
                       IndexWork* index_work) {
  TM_FailureData failure;
  LockTupleMode mode = LockTupleExclusive;
#if PG_VERSION_NUM >= 160000
  TU_UpdateIndexes needed = TU_None;
#else
  bool needed = false;
#endif
  const TM_Result result =
      table_tuple_update(table, old_tid, row, command, snapshot, InvalidSnapshot, true, &failure, &mode, &needed);
#if PG_VERSION_NUM >= 160000
  *index_work = needed == TU_All ? IndexWork::All : needed == TU_Summarizing ? IndexWork::Summarizing : IndexWork::None;
#else
  *index_work = needed ? IndexWork::All : IndexWork::None;
#endif
  return result;
}

List* insert_index_entries(ResultRelInfo* table, TupleTableSlot* row, EState* estate, bool is_update, IndexWork work) {
  if (work == IndexWork::None || table->ri_NumIndices == 0) return NIL;
#if PG_VERSION_NUM >= 160000
  return ExecInsertIndexTuples(table, row, estate, is_update, false, nullptr, NIL, work == IndexWork::Summarizing);
#else
  return ExecInsertIndexTuples(table, row, estate, is_update, false, nullptr, NIL);
#endif
}

bool fire_before_update(EState* estate, EPQState* recheck, ResultRelInfo* table, ItemPointer tid, TupleTableSlot* row) {
#if PG_VERSION_NUM >= 180000
  return ExecBRUpdateTriggers(estate, recheck, table, tid, nullptr, row, nullptr, nullptr, false);
#elif PG_VERSION_NUM >= 160000
  return ExecBRUpdateTriggers(estate, recheck, table, tid, nullptr, row, nullptr, nullptr);
#else
  return ExecBRUpdateTriggers(estate, recheck, table, tid, nullptr, row, nullptr);
#endif
}

bool fire_before_delete(EState* estate, EPQState* recheck, ResultRelInfo* table, ItemPointer tid) {
#if PG_VERSION_NUM >= 180000
  return ExecBRDeleteTriggers(estate, recheck, table, tid, nullptr, nullptr, nullptr, nullptr, false);
#elif PG_VERSION_NUM >= 160000
  return ExecBRDeleteTriggers(estate, recheck, table, tid, nullptr, nullptr, nullptr, nullptr);
#else
  return ExecBRDeleteTriggers(estate, recheck, table, tid, nullptr, nullptr);
#endif
}

const char* altered_constraint(const AlterTableCmd& step) {
#if PG_VERSION_NUM >= 180000
  return reinterpret_cast<const ATAlterConstraint*>(step.def)->conname;
#else
  return reinterpret_cast<const Constraint*>(step.def)->conname;
#endif
}

void truncate_tables(List* tables, List* table_ids, List* logged_ids, bool restart_identity) {
#if PG_VERSION_NUM >= 160000
  ExecuteTruncateGuts(tables, table_ids, logged_ids, DROP_RESTRICT, restart_identity, false);
#else
  ExecuteTruncateGuts(tables, table_ids, logged_ids, DROP_RESTRICT, restart_identity);
#endif
}

}  // namespace streams::pg
