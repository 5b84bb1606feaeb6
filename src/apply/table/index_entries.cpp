#include "pg/server.h"

#include "apply/table/index_entries.h"

#include "apply/mapping/row_order.h"
#include "pg/unique_keys.h"

namespace streams::apply {
namespace {

// A sort has a fixed cost, which a few rows do not repay.
constexpr std::size_t kUnsortedRows = 32;
// What a sort keeps beside an entry's values.
constexpr std::size_t kEntryOverheadBytes = 48;

bool are_identical(Relation index, const EntryValues& one, const EntryValues& other) {
  for (int i = 0; i < IndexRelationGetNumberOfKeyAttributes(index); ++i) {
    const FormData_pg_attribute& column = *TupleDescAttr(RelationGetDescr(index), i);
    if (one.nulls[i] != other.nulls[i]) return false;
    if (!one.nulls[i] && !datum_image_eq(one.values[i], other.values[i], column.attbyval, column.attlen)) return false;
  }
  return true;
}

bool was_written_here(TupleTableSlot* row) {
  bool is_null = false;
  return TransactionIdIsCurrentTransactionId(
      DatumGetTransactionId(slot_getsysattr(row, MinTransactionIdAttributeNumber, &is_null)));
}

}  // namespace

EntryTimings entry_timings_for(const ResultRelInfo& table, std::span<const int> key_attributes) {
  const std::optional<pg::UniqueKey> finding = pg::unique_key_within(table.ri_RelationDesc, key_attributes);
  if (!finding) return {};
  EntryTimings timings;
  for (Relation index : std::span(table.ri_IndexRelationDescs, table.ri_NumIndices)) {
    const RowTies ties = pg::call([&] { return ties_by_index(table.ri_RelationDesc, index, key_attributes); });
    const bool is_btree = index->rd_rel->relam == BTREE_AM_OID;
    const bool finds_rows = RelationGetRelid(index) == finding->index;
    if (ties == RowTies::Any || (finds_rows && (ties != RowTies::None || !is_btree))) return {};
    if (ties == RowTies::UniqueValues) {
      timings.push_back(EntryTiming::WithUniqueValues);
    } else {
      timings.push_back(is_btree && !index->rd_index->indisunique ? EntryTiming::InIndexOrder : EntryTiming::AtOnce);
    }
  }
  if (std::ranges::count(timings, EntryTiming::AtOnce) == std::ssize(timings)) timings.clear();
  return timings;
}

void IndexEntries::set_timings(const EntryTimings& timings) {
  std::vector<Oid> watched;
  for (std::size_t i = 0; i < timings.size(); ++i) {
    if (timings[i] == EntryTiming::WithUniqueValues) watched.push_back(table_->ri_IndexRelationDescs[i]->rd_id);
  }
  waiting_.unique_values.watch(RelationGetRelid(table_->ri_RelationDesc), std::move(watched));
  timings_ = timings;
  sorted_.resize(timings.size());
}

List* IndexEntries::add(TupleTableSlot* row, TupleTableSlot* old_row, pg::IndexWork work, const Turn& turn) {
  if (sorted_.empty() || work != pg::IndexWork::All) {
    return pg::insert_index_entries(table_, row, estate_, old_row != nullptr, work);
  }
  ++rows_;
  MemoryContext outer = MemoryContextSwitchTo(GetPerTupleMemoryContext(estate_));
  EntryValues entry;
  for (int place = 0; place < table_->ri_NumIndices; ++place) {
    const EntryTiming timing = timings_.value()[place];
    if (timing == EntryTiming::WithUniqueValues) {
      add_unique(place, row, old_row, turn);
    } else if (form(place, row, entry)) {
      timing == EntryTiming::AtOnce ? insert(place, entry, &row->tts_tid) : add_sorted(place, entry, &row->tts_tid);
    }
  }
  MemoryContextSwitchTo(outer);
  return NIL;
}

void IndexEntries::remove(TupleTableSlot* old_row, const Turn& turn) {
  MemoryContext outer = MemoryContextSwitchTo(GetPerTupleMemoryContext(estate_));
  for (int place = 0; place < std::ssize(sorted_); ++place) {
    if (timings_.value()[place] == EntryTiming::WithUniqueValues) add_unique(place, nullptr, old_row, turn);
  }
  MemoryContextSwitchTo(outer);
}

// False if the index has no entry for the row.
bool IndexEntries::form(int place, TupleTableSlot* row, EntryValues& entry) {
  IndexInfo* info = table_->ri_IndexRelationInfo[place];
  if (row == nullptr || !info->ii_ReadyForInserts) return false;
  ExprContext* context = GetPerTupleExprContext(estate_);
  context->ecxt_scantuple = row;
  if (info->ii_Predicate != NIL) {
    if (info->ii_PredicateState == nullptr) info->ii_PredicateState = ExecPrepareQual(info->ii_Predicate, estate_);
    if (!ExecQual(info->ii_PredicateState, context)) return false;
  }
  FormIndexDatum(info, row, estate_, entry.values.data(), entry.nulls.data());
  return true;
}

bool IndexEntries::can_collide(int place, const EntryValues& entry) const {
  const FormData_pg_index& definition = *table_->ri_IndexRelationDescs[place]->rd_index;
  return definition.indnullsnotdistinct ||
         std::ranges::count(std::span(entry.nulls).first(definition.indnkeyatts), true) == 0;
}

void IndexEntries::add_unique(int place, TupleTableSlot* row, TupleTableSlot* old_row, const Turn& turn) {
  Relation index = table_->ri_IndexRelationDescs[place];
  EntryValues before;
  EntryValues after;
  const bool had_value = form(place, old_row, before) && can_collide(place, before);
  const bool has_entry = form(place, row, after);
  // A row that keeps a value which it had before this transaction is in nobody's way, at any time.
  if (had_value && has_entry && are_identical(index, before, after) && !was_written_here(old_row)) {
    return add_sorted(place, after, &row->tts_tid);
  }
  if (had_value) waiting_.unique_values.release(index, before.values.data(), before.nulls.data(), turn);
  if (!has_entry) return;
  if (!can_collide(place, after)) return add_sorted(place, after, &row->tts_tid);
  waiting_.unique_values.take(index, after.values.data(), after.nulls.data(), turn, row->tts_tid);
}

void IndexEntries::add_sorted(int place, EntryValues& entry, ItemPointer row) {
  if (rows_ <= kUnsortedRows) return insert(place, entry, row);
  Relation index = table_->ri_IndexRelationDescs[place];
  std::optional<SortedEntries>& sorted = sorted_[place];
  if (!sorted) {
    MemoryContext outer = MemoryContextSwitchTo(estate_->es_query_cxt);
    sorted.emplace(table_->ri_RelationDesc, index);
    MemoryContextSwitchTo(outer);
  }
  sorted->add(entry, *row);
  const std::size_t bytes =
      kEntryOverheadBytes + heap_compute_data_size(RelationGetDescr(index), entry.values.data(), entry.nulls.data());
  sorted_bytes_ += bytes;
  waiting_.sorted_bytes += bytes;
}

void IndexEntries::insert(int place, EntryValues& entry, ItemPointer row) {
  Relation index = table_->ri_IndexRelationDescs[place];
  entry.insert(table_->ri_RelationDesc, index, table_->ri_IndexRelationInfo[place], row,
               index->rd_index->indisunique ? UNIQUE_CHECK_YES : UNIQUE_CHECK_NO);
}

void IndexEntries::flush() {
  for (int place = 0; place < std::ssize(sorted_); ++place) {
    std::optional<SortedEntries> sorted = std::exchange(sorted_[place], std::nullopt);
    if (!sorted) continue;
    sorted->drain([&](EntryValues& entry, ItemPointer row) {
      insert(place, entry, row);
      return true;
    });
  }
  waiting_.sorted_bytes -= std::exchange(sorted_bytes_, 0);
  rows_ = 0;
}

}  // namespace streams::apply
