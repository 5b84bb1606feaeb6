#include "pg/server.h"

#include "apply/table/row_map.h"

namespace streams::apply {
namespace {

// Hashing a page's rows costs about as much as searching it this many times.
constexpr std::uint64_t kSearchesPerFill = 4;

// In all the maps of this process.
std::size_t mapped_rows = 0;

std::uint32_t hash_of_row(TupleDesc shape, std::span<const int> attributes, RowValues row) {
  std::uint32_t hash = 0;
  for (const int i : attributes) {
    const FormData_pg_attribute& attribute = *TupleDescAttr(shape, i);
    hash = hash * 31 + (row.nulls[i] ? 0 : datum_image_hash(row.values[i], attribute.attbyval, attribute.attlen));
  }
  return hash;
}

}  // namespace

void RowMap::note_search(std::uint64_t pages_read, const ItemPointerData* found) {
  pages_searched_ += pages_read;
  if (found != nullptr) last_found_in_ = BlockIdGetBlockNumber(&found->ip_blkid);
}

bool RowMap::is_due(Relation table) const {
  return pages_searched_ > 0 && table->rd_tableam == GetHeapamTableAmRoutine() &&
         pages_searched_ >= kSearchesPerFill * stretch_.value_or(RelationGetNumberOfBlocks(table));
}

void RowMap::clear() {
  mapped_rows -= entries_.size();
  entries_ = {};
  buckets_ = {};
}

// A statement mostly meets the rows in the order in which they are stored, so a stretch begins where it has got to.
void RowMap::fill(Relation table, std::span<const int> attributes, TupleTableSlot* row) {
  clear();
  pages_searched_ = 0;
  const std::size_t most =
      std::min<std::size_t>(kNone, std::size_t{1024} * maintenance_work_mem / (sizeof(Entry) + sizeof(std::uint32_t)));
  const BlockNumber first_page = stretch_ ? last_found_in_ : 0;
  ItemPointerData first;
  ItemPointerData last;
  ItemPointerSet(&first, first_page, FirstOffsetNumber);
  ItemPointerSet(&last, MaxBlockNumber, MaxOffsetNumber);
  TableScanDesc scan = table_beginscan_tidrange(table, GetActiveSnapshot(), &first, &last);
  MemoryContext scratch = AllocSetContextCreate(CurrentMemoryContext, "pg_streams", ALLOCSET_SMALL_SIZES);
  while (table_scan_getnextslot_tidrange(scan, ForwardScanDirection, row)) {
    if (mapped_rows >= most) {
      stretch_ = ItemPointerGetBlockNumber(&row->tts_tid) - first_page + 1;
      break;
    }
    slot_getallattrs(row);
    MemoryContext outer = MemoryContextSwitchTo(scratch);
    entries_.push_back(
        {hash_of_row(row->tts_tupleDescriptor, attributes, {row->tts_values, row->tts_isnull}), kNone, row->tts_tid});
    ++mapped_rows;
    MemoryContextSwitchTo(outer);
    MemoryContextReset(scratch);
  }
  MemoryContextDelete(scratch);
  ExecClearTuple(row);
  table_endscan(scan);
  buckets_.assign(entries_.size(), kNone);
  for (auto i = static_cast<std::uint32_t>(entries_.size()); i-- > 0;) {
    entries_[i].next = std::exchange(buckets_[entries_[i].hash % buckets_.size()], i);
  }
}

bool RowMap::find(Relation table, std::span<const int> attributes, RowValues key, TupleTableSlot* row,
                  const std::function<bool()>& is_wanted) {
  if (is_due(table)) fill(table, attributes, row);
  if (buckets_.empty()) return false;
  const std::uint32_t hash = hash_of_row(RelationGetDescr(table), attributes, key);
  for (std::uint32_t* link = &buckets_[hash % buckets_.size()]; *link != kNone;) {
    Entry& entry = entries_[*link];
    if (entry.hash == hash && !table_tuple_fetch_row_version(table, &entry.place, GetActiveSnapshot(), row)) {
      // Or equal rows would each pass all those that went before.
      *link = entry.next;
    } else if (entry.hash == hash && is_wanted()) {
      return true;
    } else {
      link = &entry.next;
    }
  }
  return false;
}

}  // namespace streams::apply
