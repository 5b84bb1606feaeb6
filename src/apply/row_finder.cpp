#include "pg/server.h"

#include "apply/row_finder.h"

#include "pg/compat.h"
#include "pg/datum.h"
#include "pg/identity.h"
#include "pg/memory.h"

namespace streams::apply {

RowFinder::RowFinder(OpenTable& table, std::vector<int> key_attributes) : table_(table) {
  choose_index(key_attributes);
  TupleDesc shape = RelationGetDescr(table.relation());
  is_unique_ = index_ != nullptr && index_->rd_index->indisunique && index_->rd_index->indimmediate &&
               std::ssize(indexed_) == index_->rd_index->indnkeyatts &&
               std::ranges::all_of(indexed_, [&](int i) { return pg::is_never_null(table.relation(), i); });
  if (!is_unique_) {
    // The two sides may compute a generated column differently, and the other columns decide it anyway.
    std::ranges::copy_if(key_attributes, std::back_inserter(compared_),
                         [&](int i) { return TupleDescAttr(shape, i)->attgenerated == '\0'; });
    if (compared_.empty()) compared_ = key_attributes;
  }
  needed_ = is_unique_ ? indexed_ : std::move(key_attributes);
  if (index_ == nullptr) return;

  scan_keys_.resize(indexed_.size());
  const pg::MemoryScope lasting(table.estate()->es_query_cxt);
  pg::call([&] {
    for (int i = 0; i < std::ssize(indexed_); ++i) {
      const Oid type = index_->rd_opcintype[i];
      const Oid equals = get_opfamily_member(index_->rd_opfamily[i], type, type, BTEqualStrategyNumber);
      ScanKeyEntryInitialize(&scan_keys_[i], 0, static_cast<AttrNumber>(i + 1), BTEqualStrategyNumber, InvalidOid,
                             index_->rd_indcollation[i], get_opcode(equals), 0);
    }
    scan_ = pg::begin_index_scan(table.relation(), index_, GetActiveSnapshot(), static_cast<int>(indexed_.size()));
  });
}

void RowFinder::choose_index(const std::vector<int>& key_attributes) {
  const ResultRelInfo& info = *table_.info();
  std::tuple<bool, bool, std::size_t> best_rank{false, false, 0};
  for (int i = 0; i < info.ri_NumIndices; ++i) {
    Relation index = info.ri_IndexRelationDescs[i];
    const FormData_pg_index& definition = *index->rd_index;
    if (index->rd_rel->relam != BTREE_AM_OID || !definition.indisvalid ||
        info.ri_IndexRelationInfo[i]->ii_Predicate != NIL) {
      continue;
    }
    std::vector<int> leading;
    for (int key = 0; key < definition.indnkeyatts; ++key) {
      if (std::ranges::count(key_attributes, definition.indkey.values[key] - 1) == 0) break;
      leading.push_back(definition.indkey.values[key] - 1);
    }
    const bool is_whole = definition.indisunique && std::ssize(leading) == definition.indnkeyatts;
    const std::tuple rank{is_whole, is_whole && definition.indisprimary, leading.size()};
    if (rank <= best_rank) continue;
    best_rank = rank;
    index_ = index;
    indexed_ = std::move(leading);
  }
}

void RowFinder::close() {
  if (scan_ != nullptr) pg::call([&] { index_endscan(scan_); });
}

bool RowFinder::matches(RowValues key, bool is_lenient) const {
  if (compared_.empty()) return true;
  TupleTableSlot* row = table_.found_row();
  slot_getallattrs(row);
  MemoryContext outer = MemoryContextSwitchTo(GetPerTupleMemoryContext(table_.estate()));
  const bool is_match = std::ranges::all_of(compared_, [&](int i) {
    if (key.nulls[i] || row->tts_isnull[i]) return key.nulls[i] == row->tts_isnull[i];
    const FormData_pg_attribute& attribute = *TupleDescAttr(row->tts_tupleDescriptor, i);
    return datum_image_eq(key.values[i], row->tts_values[i], attribute.attbyval, attribute.attlen) ||
           (is_lenient && std::strcmp(pg::text_of(key.values[i], attribute.atttypid),
                                      pg::text_of(row->tts_values[i], attribute.atttypid)) == 0);
  });
  MemoryContextSwitchTo(outer);
  ResetPerTupleExprContext(table_.estate());
  return is_match;
}

// A statement that changes many rows mostly meets them in the order in which they are stored, here too.
bool RowFinder::find(RowValues key, bool is_lenient) {
  if (!(is_in_a_run_ && finds_in_next_place(key)) && !scan(key, is_lenient, 1)) return false;
  const ItemPointerData& place = table_.found_row()->tts_tid;
  is_in_a_run_ = is_unique_ && table_.relation()->rd_tableam == GetHeapamTableAmRoutine() &&
                 std::memcmp(&place, &next_place_, sizeof place) == 0;
  next_place_ = place;
  ++next_place_.ip_posid;
  return true;
}

// The key is unique, so a visible row that has it is the one that the index would give.
bool RowFinder::finds_in_next_place(RowValues key) {
  return pg::call([&] {
    TupleTableSlot* row = table_.found_row();
    return table_tuple_fetch_row_version(table_.relation(), &next_place_, GetActiveSnapshot(), row) &&
           std::ranges::all_of(indexed_, [&](int i) {
             const FormData_pg_attribute& attribute = *TupleDescAttr(row->tts_tupleDescriptor, i);
             bool is_null = false;
             const Datum value = slot_getattr(row, i + 1, &is_null);
             return !is_null && !key.nulls[i] &&
                    datum_image_eq(key.values[i], value, attribute.attbyval, attribute.attlen);
           });
  });
}

bool RowFinder::has_second(RowValues key, bool is_lenient) {
  TupleTableSlot* row = table_.found_row();
  ItemPointerData first = row->tts_tid;
  const bool is_found = scan(key, is_lenient, 2);
  pg::call([&] { table_tuple_fetch_row_version(table_.relation(), &first, SnapshotAny, row); });
  return is_found;
}

bool RowFinder::scan(RowValues key, bool is_lenient, int wanted_match) {
  const auto is_wanted = [&] { return matches(key, is_lenient) && --wanted_match == 0; };
  const pg::RoleScope role(table_.owner());
  const bool is_found = pg::call([&] {
    TupleTableSlot* row = table_.found_row();
    bool has_row = false;
    if (scan_ == nullptr) {
      TableScanDesc scan = table_beginscan(table_.relation(), GetActiveSnapshot(), 0, nullptr);
      while ((has_row = table_scan_getnextslot(scan, ForwardScanDirection, row)) && !is_wanted()) {
      }
      // The slot points into the scan, so it takes the row again for itself.
      ItemPointerData tid = row->tts_tid;
      ExecClearTuple(row);
      table_endscan(scan);
      return has_row && table_tuple_fetch_row_version(table_.relation(), &tid, SnapshotAny, row);
    }
    for (std::size_t i = 0; i < indexed_.size(); ++i) {
      scan_keys_[i].sk_argument = key.values[indexed_[i]];
      scan_keys_[i].sk_flags = key.nulls[indexed_[i]] ? SK_ISNULL | SK_SEARCHNULL : 0;
    }
    scan_->xs_snapshot = GetActiveSnapshot();
    // The scan keeps what it allocates, also while it reads.
    MemoryContext outer = MemoryContextSwitchTo(table_.estate()->es_query_cxt);
    index_rescan(scan_, scan_keys_.data(), static_cast<int>(scan_keys_.size()), nullptr, 0);
    while ((has_row = index_getnext_slot(scan_, ForwardScanDirection, row)) && !is_wanted()) {
    }
    MemoryContextSwitchTo(outer);
    return has_row;
  });
  role.leave();
  return is_found;
}

}  // namespace streams::apply
