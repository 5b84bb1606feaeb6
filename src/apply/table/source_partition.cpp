#include "pg/server.h"

#include "apply/table/source_partition.h"

#include "apply/table/own_rows.h"
#include "pg/identity.h"
#include "pg/names.h"
#include "pg/partitions.h"
#include "pg/subtransaction.h"

extern "C" {
#include "partitioning/partdesc.h"
#include "utils/partcache.h"
}

namespace streams::apply {
namespace {

// For use inside pg::call.
bool is_partitioned_by_key(const TablePlan& plan, Relation table) {
  PartitionKey key = RelationGetPartitionKey(table);
  Bitmapset* used = nullptr;
  pull_varattnos(reinterpret_cast<Node*>(key->partexprs), 1, &used);
  for (const int number : std::span(key->partattrs, key->partnatts)) {
    if (number > 0) used = bms_add_member(used, number - FirstLowInvalidHeapAttributeNumber);
  }
  for (int member = -1; (member = bms_next_member(used, member)) >= 0;) {
    const int number = member + FirstLowInvalidHeapAttributeNumber;
    if (number <= 0) return false;
    const char* name = NameStr(TupleDescAttr(RelationGetDescr(table), number - 1)->attname);
    if (!plan.columns[get_attnum(plan.table_id, name) - 1].is_key) return false;
  }
  return true;
}

}  // namespace

SourcePartition::SourcePartition(const format::Table& source, Relation target, MemoryContext lasting)
    : source_(source.truncated != format::TruncatedRows() ? source.shared_from_this() : nullptr),
      target_(target),
      lasting_(lasting) {}

void SourcePartition::work_out() {
  const std::shared_ptr<const format::Table> source = std::exchange(source_, nullptr);
  if (!source) return;
  const Oid target = RelationGetRelid(target_);
  const std::vector<format::TableName> lineage = pg::local_lineage(*source);
  const std::size_t level = std::find(lineage.begin(), lineage.end() - 1, pg::name_of_table(target)) - lineage.begin();
  if (level == 0) return;
  const format::TruncatedRows rows = pg::local_truncated_rows(*source);
  is_unknown_ = rows.has_other_values || rows.bounds.size() < level;
  if (is_unknown_) return;

  const pg::MemoryScope scope(lasting_);
  const auto bounds = std::span(rows.bounds).first(level);
  const Oid equal = equal_partition(lineage.front(), target, bounds);
  if (OidIsValid(equal) && pg::call([&] { return get_rel_relkind(equal); }) == RELKIND_RELATION) {
    equal_leaf_ = equal;
  } else {
    // A constraint that cannot be tested here is no error while no key repeats.
    const auto failure = pg::in_subtransaction([&] { condition_ = expression_for(target, bounds); });
    if (failure && failure->is_passing()) throw Failure(*failure);
    is_unknown_ = failure.has_value();
  }
}

Oid SourcePartition::equal_leaf() {
  work_out();
  return equal_leaf_;
}

Node* SourcePartition::condition_for(Relation leaf) {
  work_out();
  if (condition_ == nullptr || leaf == target_) return condition_;
  const pg::MemoryScope scope(lasting_);
  return pg::call([&] {
    return static_cast<Node*>(linitial(map_partition_varattnos(lappend(NIL, condition_), 1, leaf, target_)));
  });
}

bool SourcePartition::is_unknown() {
  work_out();
  return is_unknown_;
}

Oid namesake_partition(const format::TableName& name, Oid target, std::size_t level,
                       const std::function<bool(Relation)>& has_same_rows) {
  Relation table = pg::call([&] {
    return relation_openrv_extended(makeRangeVar(pstrdup(name.schema.c_str()), pstrdup(name.name.c_str()), -1),
                                    RowExclusiveLock, true);
  });
  if (table == nullptr) return InvalidOid;
  std::vector<Oid> lineage;
  pg::lineage_of(table, lineage);
  const bool is_equal = lineage.size() > level && lineage[level] == target && has_same_rows(table);
  pg::call([&] { relation_close(table, NoLock); });
  return is_equal ? lineage.front() : InvalidOid;
}

Oid equal_partition(const format::TableName& name, Oid target, std::span<const format::RowCondition> bounds) {
  return namesake_partition(name, target, bounds.size(), [&](Relation table) {
    return std::equal(bounds.begin(), bounds.end(), pg::partition_constraints_of(table).begin());
  });
}

bool has_partitioning_columns(const TablePlan& plan, Relation table) {
  std::vector<Oid> partitioned;
  bool has_all = false;
  pg::run_as(table->rd_rel->relowner, [&] {
    has_all = pg::call([&] { return is_partitioned_by_key(plan, table); });
    const PartitionDescData* partitions = pg::call([&] { return RelationGetPartitionDesc(table, false); });
    for (int i = 0; i < partitions->nparts; ++i) {
      if (!partitions->is_leaf[i]) partitioned.push_back(partitions->oids[i]);
    }
  });
  return has_all && std::ranges::all_of(partitioned, [&](Oid id) {
           Relation partition = pg::call([&] { return table_open(id, RowExclusiveLock); });
           const bool has_its_columns = has_partitioning_columns(plan, partition);
           pg::call([&] { table_close(partition, NoLock); });
           return has_its_columns;
         });
}

}  // namespace streams::apply
