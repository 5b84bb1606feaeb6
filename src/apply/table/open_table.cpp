#include "pg/server.h"

#include "apply/table/open_table.h"

#include "table_code/owner_scope.h"
#include "table_code/reading_code.h"
#include "table_code/setting_dependence.h"
#include "apply/mapping/table_plan.h"
#include "pg/compat.h"
#include "pg/constraints.h"
#include "pg/identity.h"
#include "pg/memory.h"
#include "runtime/fault_point.h"

extern "C" {
#include "access/hio.h"
}

namespace streams::apply {
namespace {

constexpr std::size_t kBufferRows = 256;
constexpr std::size_t kBufferBytes = std::size_t{64} * 1024;

// The row was locked before its triggers fired, so only they can have changed it.
[[noreturn]] void refuse_change_by_trigger() {
  ereport(ERROR, errcode(ERRCODE_TRIGGERED_DATA_CHANGE_VIOLATION),
          errmsg("a BEFORE trigger has itself changed the row that it fired for"),
          errhint("Make that change in an AFTER trigger."));
  pg_unreachable();
}

// The ring lasts as long as the process, since each of a copy's transactions writes less than one holds.
void store_rows(Relation table, std::span<TupleTableSlot*> rows, CommandId command, bool uses_ring) {
  const int count = static_cast<int>(rows.size());
  if (!uses_ring) return table_multi_insert(table, rows.data(), count, command, 0, nullptr);
  static BufferAccessStrategy ring = nullptr;
  if (ring == nullptr) {
    MemoryContext outer = MemoryContextSwitchTo(TopMemoryContext);
    ring = GetAccessStrategy(BAS_BULKWRITE);
    MemoryContextSwitchTo(outer);
  }
  BulkInsertState state = GetBulkInsertState();
  BufferAccessStrategy own = std::exchange(state->strategy, ring);
  table_multi_insert(table, rows.data(), count, command, 0, state);
  state->strategy = own;
  FreeBulkInsertState(state);
}

}  // namespace

void DeferredWork::expect_triggers_of(table_code::CodeOwner owner) {
  // Restricted code cannot queue any.
  if (InSecurityRestrictedOperation()) return;
  if (!trigger_owners.empty() && trigger_owners.front().role != owner.role) fire_triggers();
  if (std::ranges::count(trigger_owners, owner) == 0) trigger_owners.push_back(owner);
}

void DeferredWork::fire_triggers() {
  if (trigger_owners.empty()) return;
  const std::vector<table_code::CodeOwner> owners = std::exchange(trigger_owners, {});
  using Postponing = table_code::DeferringOwnerScope::Postponing;
  const table_code::DeferringOwnerScope role(owners.front().role,
                                             IsSubTransaction() ? Postponing::Refused : Postponing::Allowed);
  table_code::use_code_settings(owners);
  pg::call([] {
    CommandCounterIncrement();
    if (!IsSubTransaction()) return AfterTriggerFireDeferred();
    // That would free events which a rollback must bring back. SET CONSTRAINTS keeps them.
    for (const bool is_deferred : {false, true}) {
      ConstraintsSetStmt statement{T_ConstraintsSetStmt, NIL, is_deferred};
      AfterTriggerSetState(&statement);
    }
  });
  role.leave();
}

OpenTable::OpenTable(Relation relation, Bitmapset* written_attributes, DeferredWork& deferred, WaitingEntries& waiting)
    : deferred_(deferred) {
  const bool fires = table_code::has_firing_trigger(relation, table_code::TriggerLevel::Row);
  // A partitioned table only routes rows, which opens its partitions' indexes.
  needs_settings_ =
      relation->rd_rel->relkind == RELKIND_PARTITIONED_TABLE
          ? table_code::dependence_of_tree(RelationGetRelid(relation)) != table_code::Dependence::None
          : fires || table_code::dependence_of_table(RelationGetRelid(relation)) != table_code::Dependence::None;
  has_unvalidated_ = pg::has_unvalidated_constraint(relation);
  const pg::MemoryScope lasting(CurTransactionContext);
  pg::run_as(relation->rd_rel->relowner, [&] {
    if (needs_settings_) table_code::use_code_settings(table_code::code_owner_of(relation));
    pg::call([&] {
      estate_ = CreateExecutorState();
      MemoryContextSwitchTo(estate_->es_query_cxt);
      pg::init_range_table(estate_, relation, bms_copy(written_attributes));
      info_ = makeNode(ResultRelInfo);
      InitResultRelInfo(info_, relation, 1, nullptr, 0);
      if (!fires) info_->ri_TrigDesc = nullptr;
      // Or a function's state would be kept in the memory of the first row that fires it.
      for (int i = 0; fires && i < info_->ri_TrigDesc->numtriggers; ++i) {
        const Trigger& trigger = info_->ri_TrigDesc->triggers[i];
        if (trigger.tgenabled != TRIGGER_DISABLED) fmgr_info(trigger.tgfoid, &info_->ri_TrigFunctions[i]);
      }
      estate_->es_opened_result_relations = lappend(NIL, info_);
      if (relation->rd_rel->relkind == RELKIND_RELATION) ExecOpenIndices(info_, false);
      recheck_ = static_cast<EPQState*>(palloc0(sizeof(EPQState)));
      pg::init_recheck_state(recheck_, estate_);
      new_row_ = ExecInitExtraTupleSlot(estate_, RelationGetDescr(relation), &TTSOpsVirtual);
      found_row_ = table_slot_create(relation, &estate_->es_tupleTable);
    });
  });
  entries_.emplace(info_, estate_, waiting);
  has_reading_check_ = relation->rd_rel->relispartition && table_code::has_check_that_reads_rows(relation);
  for (int i = 0; i < info_->ri_NumIndices; ++i) {
    has_deferrable_index_ |= !info_->ri_IndexRelationDescs[i]->rd_index->indimmediate;
  }
  for (int i = 0; fires && i < info_->ri_TrigDesc->numtriggers; ++i) {
    has_deferrable_trigger_ |= info_->ri_TrigDesc->triggers[i].tgdeferrable;
  }
}

void OpenTable::close() {
  pg::call([&] {
    Relation opened = relation();
    EvalPlanQualEnd(recheck_);
    ExecResetTupleTable(estate_->es_tupleTable, false);
    ExecCloseResultRelations(estate_);
    ExecCloseRangeTableRelations(estate_);
    FreeExecutorState(estate_);
    table_close(opened, NoLock);
  });
}

// Runs one change as a query of its own would: the body, and then the AFTER triggers that it queued.
template <typename Write>
bool OpenTable::write(CmdType command, Write&& body) {
  if (has_triggers()) deferred_.expect_triggers_of(table_code::code_owner_of(relation()));
  const auto run = [&] {
    if (may_observe()) {
      CommandCounterIncrement();
      UpdateActiveSnapshotCommandId();
    }
    if (has_triggers()) {
      AfterTriggerBeginQuery();
      transitions_ = MakeTransitionCaptureState(info_->ri_TrigDesc, RelationGetRelid(relation()), command);
    }
    estate_->es_output_cid = GetCurrentCommandId(true);
    estate_->es_snapshot = GetActiveSnapshot();
    const bool outcome = body();
    if (has_triggers()) {
      AfterTriggerEndQuery(estate_);
      if (transitions_ != nullptr) pfree(transitions_);
    }
    ResetPerTupleExprContext(estate_);
    return outcome;
  };
  const auto run_in = [&](const auto& role) {
    use_settings();
    const bool is_done = pg::call(run);
    role.leave();
    return is_done;
  };
  return has_deferrable_trigger_ ? run_in(table_code::DeferringOwnerScope(owner())) : run_in(pg::RoleScope(owner()));
}

// The expression of a generated column counts among the defaults.
bool OpenTable::checks_run_code() const {
  const TupleConstr* constraints = RelationGetDescr(relation())->constr;
  return relation()->rd_rel->relispartition ||
         (constraints != nullptr && (constraints->num_check > 0 || constraints->num_defval > 0));
}

void OpenTable::complete_and_check(TupleTableSlot* row) {
  const TupleConstr* constraints = RelationGetDescr(relation())->constr;
  // As for an insert, since any column may have changed.
  if (constraints != nullptr && constraints->has_generated_stored)
    ExecComputeStoredGenerated(info_, estate_, row, CMD_INSERT);
  if (has_unvalidated_ && !enforces_unvalidated_) {
    check_validated_constraints(row);
  } else if (constraints != nullptr) {
    ExecConstraints(info_, row, estate_);
  }
  if (relation()->rd_rel->relispartition) ExecPartitionCheck(info_, row, estate_, true);
}

// The server checks all that a relation's descriptor lists, so it is shown a stand-in with another.
void OpenTable::check_validated_constraints(TupleTableSlot* row) {
  if (validated_info_ == nullptr) {
    MemoryContext outer = MemoryContextSwitchTo(estate_->es_query_cxt);
    validated_shape_ = pg::without_unvalidated_constraints(relation());
    validated_info_ = makeNode(ResultRelInfo);
    InitResultRelInfo(validated_info_, relation(), 1, nullptr, 0);
    MemoryContextSwitchTo(outer);
  }
  RelationData stand_in = *relation();
  FormData_pg_class class_row = *relation()->rd_rel;
  class_row.relchecks = static_cast<std::int16_t>(validated_shape_->constr->num_check);
  stand_in.rd_rel = &class_row;
  stand_in.rd_att = validated_shape_;
  ResultRelInfo& info = *validated_info_;
  info.ri_RelationDesc = &stand_in;
  ExecConstraints(&info, row, estate_);
  info.ri_RelationDesc = relation();
}

void OpenTable::note_rechecks(const List* indexes, TupleTableSlot* row) {
  for (int i = 0; indexes != NIL && i < info_->ri_NumIndices; ++i) {
    Relation index = info_->ri_IndexRelationDescs[i];
    if (!list_member_oid(indexes, RelationGetRelid(index))) continue;
    deferred_.checks.push_back({RelationGetRelid(relation()), index->rd_rel->relfilenode, row->tts_tid});
  }
}

void OpenTable::insert(TupleTableSlot* row) {
  flush();
  write(CMD_INSERT, [&] {
    if (has_triggers() && info_->ri_TrigDesc->trig_insert_before_row && !ExecBRInsertTriggers(estate_, info_, row))
      return true;
    row->tts_tableOid = RelationGetRelid(relation());
    complete_and_check(row);
    table_tuple_insert(relation(), row, GetCurrentCommandId(true), 0, nullptr);
    List* rechecks = entries().add(row, nullptr, pg::IndexWork::All, turn_);
    note_rechecks(rechecks, row);
    if (checks_foreign_keys_) ForeignKeyCheck::note_all(relation(), nullptr, row, deferred_.foreign_keys);
    if (has_triggers()) ExecARInsertTriggers(estate_, info_, row, rechecks, transitions_);
    return true;
  });
}

TupleTableSlot* OpenTable::next_buffered_row() {
  if (buffered_ == buffer_.size()) {
    const pg::MemoryScope lasting(estate_->es_query_cxt);
    buffer_.push_back(pg::call([&] { return table_slot_create(relation(), &estate_->es_tupleTable); }));
  }
  return buffer_[buffered_];
}

// Changing settings costs more than a row does, so code that needs them waits for flush().
void OpenTable::keep_buffered_row() {
  TupleTableSlot* row = buffer_[buffered_++];
  buffered_turns_.push_back(turn_);
  const auto keep = [&] {
    row->tts_tableOid = RelationGetRelid(relation());
    if (!needs_settings_) complete_and_check(row);
    bool is_copy = false;
    buffered_bytes_ += ExecFetchSlotHeapTuple(row, true, &is_copy)->t_len;
    ResetPerTupleExprContext(estate_);
  };
  pg::run_as_if(checks_run_code(), owner(), [&] { pg::call(keep); });
  if (buffered_ == kBufferRows || buffered_bytes_ >= kBufferBytes) flush();
}

void OpenTable::flush() {
  if (buffered_ == 0) return;
  write(CMD_INSERT, [&] {
    for (std::size_t i = 0; needs_settings_ && i < buffered_; ++i) {
      complete_and_check(buffer_[i]);
      ResetPerTupleExprContext(estate_);
    }
    MemoryContext outer = MemoryContextSwitchTo(GetPerTupleMemoryContext(estate_));
    store_rows(relation(), std::span(buffer_).first(buffered_), estate_->es_output_cid, spares_cache_);
    MemoryContextSwitchTo(outer);
    for (std::size_t i = 0; i < buffered_; ++i) {
      entries().add(buffer_[i], nullptr, pg::IndexWork::All, buffered_turns_[i]);
      ExecClearTuple(buffer_[i]);
    }
    return true;
  });
  buffered_ = buffered_bytes_ = 0;
  buffered_turns_.clear();
}

void OpenTable::time_entries(const EntryTimings& timings, const Turn& turn) {
  if (!entries().has_timings(timings)) {
    flush_entries();
    entries().set_timings(timings);
  }
  turn_ = turn;
}

void OpenTable::flush_entries() {
  flush();
  if (!entries().has_sorted()) return;
  runtime::reach(runtime::FaultPoint::ApplyBeforeIndexEntries);
  pg::run_as(owner(), [&] {
    use_settings();
    pg::call([&] { entries().flush(); });
  });
}

// A row that nobody has touched since it was written needs no lock, which would cost a WAL record.
bool OpenTable::make_sure_of_found_row() {
  bool is_null = false;
  const Datum toucher =
      pg::call([&] { return slot_getsysattr(found_row_, MaxTransactionIdAttributeNumber, &is_null); });
  return (!has_triggers() && !TransactionIdIsValid(DatumGetTransactionId(toucher))) || lock_found_row();
}

bool OpenTable::lock_found_row() {
  return pg::call([&] {
    TM_FailureData failure;
    ItemPointerData tid = found_row_->tts_tid;
    return table_tuple_lock(relation(), &tid, GetActiveSnapshot(), found_row_, GetCurrentCommandId(true),
                            LockTupleNoKeyExclusive, LockWaitBlock, 0, &failure) == TM_Ok;
  });
}

bool OpenTable::update(TupleTableSlot* row) {
  return write(CMD_UPDATE, [&] {
    ItemPointerData tid = found_row_->tts_tid;
    if (has_triggers() && info_->ri_TrigDesc->trig_update_before_row &&
        !pg::fire_before_update(estate_, recheck_, info_, &tid, row)) {
      return true;
    }
    row->tts_tableOid = RelationGetRelid(relation());
    complete_and_check(row);
    pg::IndexWork index_work = pg::IndexWork::None;
    const TM_Result result =
        pg::update_tuple(relation(), &tid, row, estate_->es_output_cid, estate_->es_snapshot, &index_work);
    if (result != TM_Ok && has_triggers()) refuse_change_by_trigger();
    if (result != TM_Ok) return false;
    List* rechecks = entries().add(row, found_row_, index_work, turn_);
    note_rechecks(rechecks, row);
    if (checks_foreign_keys_) ForeignKeyCheck::note_all(relation(), found_row_, row, deferred_.foreign_keys);
    if (has_triggers())
      ExecARUpdateTriggers(estate_, info_, nullptr, nullptr, &tid, nullptr, row, rechecks, transitions_, false);
    return true;
  });
}

bool OpenTable::remove() {
  return write(CMD_DELETE, [&] {
    ItemPointerData tid = found_row_->tts_tid;
    if (has_triggers() && info_->ri_TrigDesc->trig_delete_before_row &&
        !pg::fire_before_delete(estate_, recheck_, info_, &tid)) {
      return true;
    }
    TM_FailureData failure;
    const TM_Result result = table_tuple_delete(relation(), &tid, estate_->es_output_cid, estate_->es_snapshot,
                                                InvalidSnapshot, true, &failure, false);
    if (result != TM_Ok && has_triggers()) refuse_change_by_trigger();
    if (result != TM_Ok) return false;
    entries().remove(found_row_, turn_);
    if (checks_foreign_keys_) ForeignKeyCheck::note_all(relation(), found_row_, nullptr, deferred_.foreign_keys);
    if (has_triggers()) ExecARDeleteTriggers(estate_, info_, &tid, nullptr, transitions_, false);
    return true;
  });
}

void OpenTable::recheck(const DeferredWork::Check& check) {
  const std::span indexes(info_->ri_IndexRelationDescs, info_->ri_NumIndices);
  const auto place =
      std::ranges::find(indexes, check.index_file, [](Relation each) { return each->rd_rel->relfilenode; });
  if (place == indexes.end()) return;
  Relation index = *place;
  IndexInfo* index_info = info_->ri_IndexRelationInfo[place - indexes.begin()];
  pg::run_as(owner(), [&] {
    use_settings();
    pg::call([&] {
      // The index entry leads to the row's newest version on the same page, if the row is still there.
      ItemPointerData entry = check.row;
      ItemPointerData newest = check.row;
      bool has_more = false;
      IndexFetchTableData* fetch = table_index_fetch_begin(relation());
      if (table_index_fetch_tuple(fetch, &newest, SnapshotSelf, found_row_, &has_more, nullptr)) {
        std::array<Datum, INDEX_MAX_KEYS> values{};
        std::array<bool, INDEX_MAX_KEYS> nulls{};
        GetPerTupleExprContext(estate_)->ecxt_scantuple = found_row_;
        FormIndexDatum(index_info, found_row_, estate_, values.data(), nulls.data());
        if (index_info->ii_ExclusionOps == nullptr) {
          index_insert(index, values.data(), nulls.data(), &entry, relation(), UNIQUE_CHECK_EXISTING, false,
                       index_info);
        } else {
          check_exclusion_constraint(relation(), index, index_info, &newest, values.data(), nulls.data(), estate_,
                                     false);
        }
      }
      ExecClearTuple(found_row_);
      table_index_fetch_end(fetch);
      ResetPerTupleExprContext(estate_);
    });
  });
}

}  // namespace streams::apply
