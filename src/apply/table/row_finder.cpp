#include "pg/server.h"

#include "apply/table/row_finder.h"

#include "pg/datum.h"
#include "pg/identity.h"

namespace streams::apply {
namespace {

// Statistics may be missing, and say little of any one value. So each index in turn gets this many entries in which to
// lead to the row.
constexpr auto kTrials = std::to_array<std::uint64_t>({16, 128, 1024, UINT64_MAX});
// Fetching this many rows through an index costs about as much as searching a page.
constexpr std::uint64_t kEntriesPerPage = 16;

}  // namespace

RowFinder::RowFinder(OpenTable& table, const std::vector<int>& key_attributes)
    : table_(table), indexes_(IndexSearch::all_for(table, key_attributes)) {
  TupleDesc shape = RelationGetDescr(table.relation());
  is_unique_ = !indexes_.empty() && indexes_.front().is_unique();
  if (!is_unique_) {
    // The two sides may compute a generated column differently, and the other columns decide it anyway.
    std::ranges::copy_if(key_attributes, std::back_inserter(compared_),
                         [&](int i) { return TupleDescAttr(shape, i)->attgenerated == '\0'; });
    if (compared_.empty()) compared_ = key_attributes;
  }
  needed_ = is_unique_ ? indexes_.front().attributes() : key_attributes;
}

void RowFinder::require(Node* condition) {
  if (condition == nullptr) return;
  pg::run_as(table_.owner(),
             [&] { condition_ = pg::call([&] { return ExecPrepareQual(lappend(NIL, condition), table_.estate()); }); });
}

void RowFinder::close() {
  pg::call([&] { std::ranges::for_each(indexes_, &IndexSearch::close); });
}

bool RowFinder::matches(RowValues key, bool is_lenient) const {
  if (compared_.empty() && condition_ == nullptr) return true;
  TupleTableSlot* row = table_.found_row();
  ExprContext* context = GetPerTupleExprContext(table_.estate());
  context->ecxt_scantuple = row;
  slot_getallattrs(row);
  MemoryContext outer = MemoryContextSwitchTo(GetPerTupleMemoryContext(table_.estate()));
  const bool is_match =
      std::ranges::all_of(
          compared_,
          [&](int i) {
            if (key.nulls[i] || row->tts_isnull[i]) return key.nulls[i] == row->tts_isnull[i];
            const FormData_pg_attribute& attribute = *TupleDescAttr(row->tts_tupleDescriptor, i);
            return datum_image_eq(key.values[i], row->tts_values[i], attribute.attbyval, attribute.attlen) ||
                   (is_lenient && std::strcmp(pg::text_of(key.values[i], attribute.atttypid),
                                              pg::text_of(row->tts_values[i], attribute.atttypid)) == 0);
          }) &&
      ExecQual(condition_, context);
  MemoryContextSwitchTo(outer);
  ResetPerTupleExprContext(table_.estate());
  return is_match;
}

// A statement that changes many rows mostly meets them in the order in which they are stored, here too.
bool RowFinder::find(RowValues key, bool is_lenient) {
  if (!(is_in_a_run_ && finds_in_next_place(key)) && !scan(key, is_lenient, 1)) return false;
  const ItemPointerData& place = table_.found_row()->tts_tid;
  is_in_a_run_ = is_unique_ && condition_ == nullptr && table_.relation()->rd_tableam == GetHeapamTableAmRoutine() &&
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
           std::ranges::all_of(needed_, [&](int i) {
             const FormData_pg_attribute& attribute = *TupleDescAttr(row->tts_tupleDescriptor, i);
             bool is_null = false;
             const Datum value = slot_getattr(row, i + 1, &is_null);
             return !is_null && !key.nulls[i] &&
                    datum_image_eq(key.values[i], value, attribute.attbyval, attribute.attlen);
           });
  });
}

void RowFinder::prefetch(RowValues key, RowPage page) {
  if (!is_unique_) return;
  pg::run_as(table_.owner(), [&] { pg::call([&] { indexes_.front().prefetch(table_, key, page); }); });
}

bool RowFinder::has_second(RowValues key, bool is_lenient) {
  TupleTableSlot* row = table_.found_row();
  ItemPointerData first = row->tts_tid;
  const bool is_found = scan(key, is_lenient, 2);
  pg::call([&] { table_tuple_fetch_row_version(table_.relation(), &first, SnapshotAny, row); });
  return is_found;
}

bool RowFinder::scan(RowValues key, bool is_lenient, int wanted_match) {
  int matches_seen = 0;
  const auto is_the_match = [&] { return matches(key, is_lenient) && ++matches_seen == wanted_match; };
  const std::function<bool()> is_wanted = std::ref(is_the_match);
  const pg::RoleScope role(table_.owner());
  const bool is_found = pg::call([&] {
    TupleTableSlot* row = table_.found_row();
    if (is_unique_) return indexes_.front().run(table_, key, UINT64_MAX, is_wanted).is_found;
    if (wanted_match == 1 && map_.find(table_.relation(), compared_, key, row, is_wanted)) return true;
    const std::optional<bool> outcome = search_indexes(key, is_wanted, matches_seen);
    return outcome ? *outcome : search_table(is_wanted);
  });
  role.leave();
  return is_found;
}

// Empty if none can look for the key.
std::optional<bool> RowFinder::search_indexes(RowValues key, const std::function<bool()>& is_wanted,
                                              int& matches_seen) {
  for (const std::uint64_t most : std::span(kTrials).last(indexes_.size() > 1 ? kTrials.size() : 1)) {
    for (auto index = indexes_.begin(); index != indexes_.end(); ++index) {
      if (!index->can_look_for(key)) continue;
      matches_seen = 0;
      const auto [is_found, entries_read] = index->run(table_, key, most, is_wanted);
      map_.note_search(entries_read / kEntriesPerPage, is_found ? &table_.found_row()->tts_tid : nullptr);
      if (!is_found && entries_read == most) continue;
      std::rotate(indexes_.begin(), index, index + 1);
      return is_found;
    }
  }
  return std::nullopt;
}

bool RowFinder::search_table(const std::function<bool()>& is_wanted) {
  Relation table = table_.relation();
  TupleTableSlot* row = table_.found_row();
  // From the first page, so that the row's place tells how many were read.
  TableScanDesc scan = table_beginscan_strat(table, GetActiveSnapshot(), 0, nullptr, true, false);
  bool has_row = false;
  while ((has_row = table_scan_getnextslot(scan, ForwardScanDirection, row)) && !is_wanted()) {
  }
  // The slot points into the scan, so it takes the row again for itself.
  ItemPointerData place = row->tts_tid;
  ExecClearTuple(row);
  table_endscan(scan);
  map_.note_search(has_row ? ItemPointerGetBlockNumber(&place) : RelationGetNumberOfBlocks(table),
                   has_row ? &place : nullptr);
  return has_row && table_tuple_fetch_row_version(table, &place, SnapshotAny, row);
}

}  // namespace streams::apply
