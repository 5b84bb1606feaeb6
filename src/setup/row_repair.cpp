// The destination's half of resync_destination for one table: see row_digest.h.
#include "pg/server.h"

#include "apply/table/own_rows.h"
#include "capture/row_encoder.h"
#include "pg/function.h"
#include "pg/memory.h"
#include "setup/loader.h"
#include "setup/queries.h"
#include "setup/row_digest.h"
#include "setup/local_reader.h"

namespace streams::setup {
namespace {

// This many hashes take 32 MB. With more, the table is read once for each share of them.
constexpr std::uint64_t kRowsAtOnce = 2'000'000;
constexpr std::size_t kDeletesAtOnce = 10'000;

std::vector<Oid> leaves_under(Oid table) {
  std::vector<Oid> leaves;
  const List* tree = apply::lock_tree(table, AccessShareLock);
  for (int i = 0; i < list_length(tree); ++i) {
    if (pg::call([&] { return get_rel_relkind(list_nth_oid(tree, i)); }) == RELKIND_RELATION)
      leaves.push_back(list_nth_oid(tree, i));
  }
  return leaves;
}

// Calls `visit` with each row's hash and place.
template <typename Visit>
void hash_rows(Oid leaf, const DigestTerms& terms, Visit&& visit) {
  Relation table = pg::call([&] { return table_open(leaf, NoLock); });
  format::TableDefinition definition;
  definition.encoding = GetDatabaseEncodingName();
  capture::RowEncoder encoder(table, definition);
  const RowHasher hasher(definition, terms.seed, &terms.columns);
  Snapshot snapshot = pg::call([] { return RegisterSnapshot(GetLatestSnapshot()); });
  TableScanDesc scan = pg::call([&] { return table_beginscan(table, snapshot, 0, nullptr); });
  TupleTableSlot* slot = pg::call([&] { return table_slot_create(table, nullptr); });
  const pg::Arena row_memory(pg::Arena::Use::EachRow);
  const auto next_row = [&] {
    if (!table_scan_getnextslot(scan, ForwardScanDirection, slot)) return std::optional<std::uint64_t>();
    MemoryContext outer = MemoryContextSwitchTo(row_memory.context());
    const std::uint64_t hash = hasher.hash(encoder.encode(whole_tuple(slot), capture::RowEncoder::Columns::All));
    MemoryContextSwitchTo(outer);
    row_memory.reset();
    return std::optional(hash);
  };
  while (const std::optional<std::uint64_t> hash = pg::call(next_row)) visit(*hash, slot->tts_tid);
  pg::call([&] {
    ExecDropSingleTupleTableSlot(slot);
    table_endscan(scan);
    UnregisterSnapshot(snapshot);
    table_close(table, NoLock);
  });
}

class Repair {
 public:
  Repair(std::int32_t apply_id, std::int32_t load_id, Oid target, DigestTerms terms)
      : apply_id_(apply_id), load_id_(load_id), terms_(std::move(terms)), ranges_(queries::stored_ranges(load_id)) {
    std::ranges::copy(leaves_under(target), std::inserter(digested_, digested_.end()));
  }

  void delete_other_rows(std::string_view truncates) {
    const std::uint64_t shares = terms_.columns.empty() ? 1 : 1 + terms_.sent_rows / kRowsAtOnce;
    for (std::uint64_t share = 0; share < shares; ++share) {
      const auto is_of_share = [&](std::uint64_t hash) { return (hash >> 32U) % shares == share; };
      if (!terms_.columns.empty()) load_sent_hashes(is_of_share);
      remove_rows(apply_id_, truncates, [&](Oid table, std::string_view condition, apply::DeferredWork& deferred) {
        for (const Oid leaf : leaves_under(table)) delete_unsent(leaf, condition, deferred, is_of_share);
      });
    }
  }

  void insert_missing_rows() {
    std::size_t number = 0;
    for (const std::int32_t range : ranges_) {
      inserted += write_rows(apply_id_, queries::stored_range(load_id_, range), [&](format::Batch& batch) {
        for (format::Batch::Section& section : batch.sections) {
          std::size_t kept = 0;
          for (const format::Change& change : section.changes) {
            if (number >= is_here_.size() || !is_here_[number]) section.changes[kept++] = change;
            ++number;
          }
          section.changes = section.changes.first(kept);
        }
      });
    }
  }

  std::int64_t inserted = 0;
  std::int64_t deleted = 0;

 private:
  using ShareTest = std::function<bool(std::uint64_t)>;

  void load_sent_hashes(const ShareTest& is_of_share) {
    sent_.clear();
    std::size_t number = 0;
    ChangeHasher hasher(terms_.seed);
    for (const std::int32_t range : ranges_) {
      for_each_batch(queries::stored_range(load_id_, range), [&](const format::Batch& batch) {
        for (const format::Change& change : batch.changes) {
          if (const std::uint64_t hash = hasher.hash(change); is_of_share(hash)) sent_.emplace_back(hash, number);
          ++number;
        }
      });
    }
    std::ranges::sort(sent_);
    is_here_.resize(number);
  }

  // Equal rows are claimed in order, so a search finds the first that is left.
  bool claim_sent_row(std::uint64_t hash) {
    const auto found = std::ranges::partition_point(
        sent_, [&](const auto& row) { return row.first < hash || (row.first == hash && is_here_[row.second]); });
    if (found == sent_.end() || found->first != hash) return false;
    is_here_[found->second] = true;
    return true;
  }

  // `condition` tells the stream's rows from those of other sources.
  void delete_unsent(Oid leaf, std::string_view condition, apply::DeferredWork& deferred,
                     const ShareTest& is_of_share) {
    // A rule may send a partition's rows to a table that was in no sum.
    const bool was_summed = digested_.contains(leaf);
    if (was_summed && std::ranges::count(terms_.differs, true) == 0) return;
    std::string places;
    std::size_t count = 0;
    const auto flush = [&] {
      deleted += apply::delete_rows(leaf, cat("ctid = ANY ('{", places, "}') AND (", condition, ")"), deferred);
      places.clear();
      count = 0;
    };
    hash_rows(leaf, terms_, [&](std::uint64_t hash, const ItemPointerData& place) {
      if ((was_summed && !terms_.is_in_doubt(hash)) || !is_of_share(hash) || claim_sent_row(hash)) return;
      places += cat(count++ == 0 ? "\"(" : ",\"(", ItemPointerGetBlockNumber(&place), ",",
                    ItemPointerGetOffsetNumber(&place), ")\"");
      if (count == kDeletesAtOnce) flush();
    });
    if (count > 0) flush();
  }

  std::int32_t apply_id_;
  std::int32_t load_id_;
  DigestTerms terms_;
  std::vector<std::int32_t> ranges_;
  std::set<Oid> digested_;
  // The hashes of a share of the sent rows, each with the row's number; and for every number, whether the table has it.
  std::vector<std::pair<std::uint64_t, std::size_t>> sent_;
  std::vector<bool> is_here_;
};

}  // namespace

STREAMS_FUNCTION(sum_rows) {
  const DigestTerms terms = DigestTerms::decode(pg::text_argument(fcinfo, 1));
  BucketSums sums(terms);
  as_an_apply([&] {
    for (const Oid leaf : leaves_under(PG_GETARG_OID(0)))
      hash_rows(leaf, terms, [&](std::uint64_t hash, const ItemPointerData& /*place*/) { sums.add(hash); });
  });
  return pg::result(fcinfo, pg::Bytes{sums.bytes()});
}

STREAMS_FUNCTION(repair_rows) {
  Repair repair(PG_GETARG_INT32(0), PG_GETARG_INT32(1), PG_GETARG_OID(2),
                DigestTerms::decode(pg::text_argument(fcinfo, 4)));
  repair.delete_other_rows(pg::text_argument(fcinfo, 3));
  repair.insert_missing_rows();
  return pg::record_result(fcinfo, {repair.inserted, repair.deleted});
}

}  // namespace streams::setup
