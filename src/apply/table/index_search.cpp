#include "pg/server.h"

#include "apply/table/index_search.h"

#include "apply/table/index_leaf.h"
#include "pg/compat.h"
#include "pg/unique_keys.h"

extern "C" {
#include "access/amapi.h"
#include "access/relscan.h"
#include "catalog/pg_statistic.h"
#include "storage/bufmgr.h"
}

namespace streams::apply {
namespace {

// As the planner assumes of a column that has no statistics.
constexpr double kUsualDistinctValues = 200;
// A key has an entry for each dead version of its row too.
constexpr int kPrefetchedVersions = 4;

double distinct_values_in(Relation table, int attribute) {
  HeapTuple entry = SearchSysCache3(STATRELATTINH, ObjectIdGetDatum(RelationGetRelid(table)),
                                    Int16GetDatum(attribute + 1), BoolGetDatum(false));
  if (entry == nullptr) {
    return TupleDescAttr(RelationGetDescr(table), attribute)->atttypid == BOOLOID ? 2 : kUsualDistinctValues;
  }
  const double count = reinterpret_cast<Form_pg_statistic>(GETSTRUCT(entry))->stadistinct;
  ReleaseSysCache(entry);
  // A negative one is a share of the rows.
  return std::max(1.0, count >= 0 ? count : -count * table->rd_rel->reltuples);
}

}  // namespace

std::vector<IndexSearch> IndexSearch::all_for(const OpenTable& table, std::span<const int> key_attributes) {
  const ResultRelInfo& info = *table.info();
  const std::optional<pg::UniqueKey> unique = pg::unique_key_within(table.relation(), key_attributes);
  std::vector<IndexSearch> searches;
  for (int i = 0; i < info.ri_NumIndices; ++i) {
    Relation index = info.ri_IndexRelationDescs[i];
    if (!index->rd_index->indisvalid || index->rd_indam->amgettuple == nullptr ||
        info.ri_IndexRelationInfo[i]->ii_Predicate != NIL) {
      continue;
    }
    IndexSearch search(table.relation(), index, key_attributes);
    // Other kinds of index may give rows that are only alike.
    search.is_unique_ = unique && unique->index == RelationGetRelid(index) && index->rd_rel->relam == BTREE_AM_OID;
    if (search.is_unique_) return {std::move(search)};
    if (!search.attributes_.empty()) searches.push_back(std::move(search));
  }
  const auto rank_of_search = [&](const IndexSearch& search) {
    const double distinct = search.is_whole_ ? 0 : pg::call([&] { return search.distinct_values(table.relation()); });
    return std::tuple{search.is_whole_, search.index_->rd_index->indisprimary && search.is_whole_, distinct,
                      search.attributes_.size()};
  };
  std::ranges::stable_sort(searches, std::greater(), rank_of_search);

  return searches;
}

IndexSearch::IndexSearch(Relation table, Relation index, std::span<const int> key_attributes) : index_(index) {
  const FormData_pg_index& definition = *index->rd_index;
  const bool is_btree = index->rd_rel->relam == BTREE_AM_OID;
  for (int column = 0; column < definition.indnkeyatts; ++column) {
    const int attribute = definition.indkey.values[column] - 1;
    if (std::ranges::count(key_attributes, attribute) == 0) break;
    if (!is_btree && !OidIsValid(pg::call([&] { return equality_for(table, column); }))) break;
    attributes_.push_back(attribute);
  }
  is_whole_ =
      (definition.indisunique || definition.indisexclusion) && std::ssize(attributes_) == definition.indnkeyatts;
}

// InvalidOid if the index does not know the type's equality.
Oid IndexSearch::equality_for(Relation table, int column) const {
  const Oid family = index_->rd_opfamily[column];
  if (index_->rd_rel->relam == BTREE_AM_OID) {
    const Oid type = index_->rd_opcintype[column];
    return get_opfamily_member(family, type, type, BTEqualStrategyNumber);
  }
  const Oid type = TupleDescAttr(RelationGetDescr(table), index_->rd_index->indkey.values[column] - 1)->atttypid;
  const Oid equals = lookup_type_cache(type, TYPECACHE_EQ_OPR)->eq_opr;
  return OidIsValid(equals) && op_in_opfamily(equals, family) ? equals : InvalidOid;
}

double IndexSearch::distinct_values(Relation table) const {
  double count = 1;
  for (const int attribute : attributes_) count *= distinct_values_in(table, attribute);
  return count;
}

bool IndexSearch::can_look_for(RowValues key) const {
  return index_->rd_indam->amsearchnulls || std::ranges::none_of(attributes_, [&](int i) { return key.nulls[i]; });
}

void IndexSearch::begin(Relation table) {
  const int count = static_cast<int>(attributes_.size());
  keys_ = static_cast<ScanKey>(palloc(count * sizeof(ScanKeyData)));
  for (int i = 0; i < count; ++i) {
    const Oid equals = equality_for(table, i);
    int strategy = 0;
    Oid left_type = InvalidOid;
    Oid right_type = InvalidOid;
    get_op_opfamily_properties(equals, index_->rd_opfamily[i], false, &strategy, &left_type, &right_type);
    ScanKeyEntryInitialize(&keys_[i], 0, static_cast<AttrNumber>(i + 1), static_cast<StrategyNumber>(strategy),
                           right_type, index_->rd_indcollation[i], get_opcode(equals), 0);
  }
  scan_ = pg::begin_index_scan(table, index_, GetActiveSnapshot(), count);
}

void IndexSearch::restart(Relation table, RowValues key, Snapshot snapshot) {
  if (scan_ == nullptr) begin(table);
  for (std::size_t i = 0; i < attributes_.size(); ++i) {
    keys_[i].sk_argument = key.values[attributes_[i]];
    keys_[i].sk_flags = key.nulls[attributes_[i]] ? SK_ISNULL | SK_SEARCHNULL : 0;
  }
  scan_->xs_snapshot = snapshot;
  index_rescan(scan_, keys_, static_cast<int>(attributes_.size()), nullptr, 0);
}

void IndexSearch::prefetch(const OpenTable& table, RowValues key, RowPage page) {
  if (page == RowPage::IndexLeaf) {
    EntryValues entry{};
    entry.nulls.fill(true);
    for (std::size_t i = 0; i < attributes_.size(); ++i) {
      entry.values[i] = key.values[attributes_[i]];
      entry.nulls[i] = key.nulls[attributes_[i]];
    }
    const BlockNumber leaf = likely_leaf_of(index_, entry);
    if (BlockNumberIsValid(leaf)) PrefetchBuffer(index_, MAIN_FORKNUM, leaf);
    return;
  }
  // Another kind of table need not number its rows by page.
  if (table.relation()->rd_tableam != GetHeapamTableAmRoutine()) return;
  MemoryContext outer = MemoryContextSwitchTo(table.estate()->es_query_cxt);
  restart(table.relation(), key, GetActiveSnapshot());
  for (int versions = 0; versions < kPrefetchedVersions; ++versions) {
    ItemPointer row = index_getnext_tid(scan_, ForwardScanDirection);
    if (row == nullptr) break;
    PrefetchBuffer(table.relation(), MAIN_FORKNUM, ItemPointerGetBlockNumber(row));
  }
  MemoryContextSwitchTo(outer);
}

IndexSearch::Outcome IndexSearch::run(const OpenTable& table, RowValues key, std::uint64_t most,
                                      const std::function<bool()>& is_wanted, Snapshot snapshot) {
  // The scan keeps what it allocates, also while it reads.
  MemoryContext outer = MemoryContextSwitchTo(table.estate()->es_query_cxt);
  restart(table.relation(), key, snapshot);
  Outcome outcome;
  while (!outcome.is_found && outcome.entries_read < most &&
         index_getnext_tid(scan_, ForwardScanDirection) != nullptr) {
    ++outcome.entries_read;
    outcome.is_found = index_fetch_heap(scan_, table.found_row()) && is_wanted();
  }
  MemoryContextSwitchTo(outer);
  return outcome;
}

void IndexSearch::close() {
  if (scan_ != nullptr) index_endscan(std::exchange(scan_, nullptr));
}

}  // namespace streams::apply
