#include "pg/server.h"

#include "setup/local_reader.h"

#include "capture/row_encoder.h"
#include "format/batch_pack.h"
#include "ddl/former_names.h"
#include "setup/route_filter.h"
#include "pg/names.h"
#include "pg/query.h"

extern "C" {
#include "access/heaptoast.h"
}

namespace streams::setup {
namespace {

// Bounds how long the lock is held where few rows pass the rules.
constexpr BlockNumber kRangePages = 2048;

std::optional<std::int64_t> size_if_free(Oid id) {
  return pg::call([&]() -> std::optional<std::int64_t> {
    if (!ConditionalLockRelationOid(id, AccessShareLock)) return std::nullopt;
    Relation table = try_table_open(id, NoLock);
    const BlockNumber pages = table != nullptr ? RelationGetNumberOfBlocks(table) : 0;
    if (table != nullptr) table_close(table, NoLock);
    UnlockRelationOid(id, AccessShareLock);
    return pages;
  });
}

}  // namespace

// The encoder takes a value that is out of line for one that an update left alone.
HeapTuple whole_tuple(TupleTableSlot* slot) {
  HeapTuple tuple = ExecFetchSlotHeapTuple(slot, false, nullptr);
  return HeapTupleHasExternal(tuple) ? toast_flatten_tuple(tuple, slot->tts_tupleDescriptor) : tuple;
}

LocalReader::LocalReader(const LocalSnapshot& snapshot, Oid table, Oid reader)
    : snapshot_(snapshot),
      table_(table),
      leaves_(queries::leaves_of(table)),
      wanted_places_(queries::configuration_rows(reader, table)) {
  for (const queries::Leaf& leaf : leaves_) leaf_pages_.push_back(size_if_free(leaf.id).value_or(leaf.pages));
}

TableReader::Outcome LocalReader::read(const Route& route, SourceDigest* digest, std::string& pack) {
  Outcome outcome = Outcome::Locked;
  pg::in_transaction([&] {
    const queries::Leaf& leaf = leaves_[leaf_];
    if (!pg::call([&] { return ConditionalLockRelationOid(leaf.id, AccessShareLock); })) return;
    outcome = Outcome::Changed;
    if (queries::storage_digest(leaf.id) != leaf.digest) return;
    outcome = Outcome::Read;
    queries::check_may_read(route.owner, table_);
    Relation table = pg::call([&] { return table_open(leaf.id, NoLock); });
    pack = read_range(table, route, digest);
    pg::call([&] { table_close(table, NoLock); });
  });
  return outcome;
}

std::string LocalReader::read_range(Relation table, const Route& route, SourceDigest* digest) {
  format::TableDefinition definition;
  std::vector<Oid> lineage;
  definition.lineage = pg::lineage_of(table, lineage);
  definition.former_names = ddl::former_names_of(lineage, definition.lineage);
  definition.bound_checksum = pg::bound_checksum_of(table);
  definition.encoding = GetDatabaseEncodingName();
  capture::RowEncoder encoder(table, definition);
  const auto description = format::Table::create(std::move(definition));
  const format::Transaction transaction{.commit_scn = snapshot_.scn(), .commit_time = GetCurrentTimestamp()};
  format::BatchPacker packer(transaction);
  RouteFilter filter(route, transaction, packer, digest);

  // Pages added since the snapshot have none of its rows, and a busy table would always have more.
  std::int64_t& pages = leaf_pages_[leaf_];
  if (page_ == 0) pages = pg::call([&] { return RelationGetNumberOfBlocks(table); });
  // A range ends with the batch that fills it. A pack that grew by itself would be copied time and again.
  packer.reserve(std::min<std::size_t>((pages - page_) * BLCKSZ, kRangeBytes + format::kMaxBatchBytes));
  ItemPointerData first;
  ItemPointerData last;
  ItemPointerSet(&first, page_, offset_ + 1);
  ItemPointerSet(&last, std::min(page_ + kRangePages, pages), MaxOffsetNumber);

  Snapshot view = pg::call([&] { return RegisterSnapshot(snapshot_.restore()); });
  TableScanDesc scan = pg::call([&] { return table_beginscan_tidrange(table, view, &first, &last); });
  TupleTableSlot* slot = pg::call([&] { return table_slot_create(table, nullptr); });
  const pg::Arena row_memory(pg::Arena::Use::EachRow);
  format::Change change{.table = description.get(), .scn = snapshot_.scn()};
  ItemPointerData reached = last;
  while (pg::call([&] { return table_scan_getnextslot_tidrange(scan, ForwardScanDirection, slot); })) {
    const std::int64_t place =
        std::int64_t{ItemPointerGetBlockNumber(&slot->tts_tid)} * 65536 + ItemPointerGetOffsetNumber(&slot->tts_tid);
    if (wanted_places_ && !wanted_places_->contains(place)) continue;
    const pg::MemoryScope scope(row_memory);
    change.new_row = pg::call([&] { return encoder.encode(whole_tuple(slot), capture::RowEncoder::Columns::All); });
    rows_ += filter.add(change);
    row_memory.reset();
    if (packer.size() < kRangeBytes) continue;
    reached = slot->tts_tid;
    break;
  }
  pg::call([&] {
    ExecDropSingleTupleTableSlot(slot);
    table_endscan(scan);
    UnregisterSnapshot(view);
  });
  page_ = ItemPointerGetBlockNumberNoCheck(&reached);
  offset_ = ItemPointerGetOffsetNumberNoCheck(&reached);
  if (page_ >= pages) {
    ++leaf_;
    page_ = 0;
    offset_ = 0;
  }
  return packer.finish();
}

}  // namespace streams::setup
