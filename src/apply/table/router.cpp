#include "pg/server.h"

#include "apply/table/router.h"

#include "apply/table/source_partition.h"
#include "pg/identity.h"
#include "pg/memory.h"

namespace streams::apply {

void Leaf::store(RowValues row, TupleTableSlot* slot) const {
  for (std::size_t i = 0; i < target_attributes.size(); ++i) {
    const int from = target_attributes[i];
    slot->tts_values[i] = from < 0 ? 0 : row.values[from];
    slot->tts_isnull[i] = from < 0 || row.nulls[from];
  }
  ExecStoreVirtualTuple(slot);
}

void Leaf::load_found_row(RowValues row) const {
  TupleTableSlot* found = table->found_row();
  pg::call([&] { slot_getallattrs(found); });
  for (std::size_t i = 0; i < target_attributes.size(); ++i) {
    if (target_attributes[i] < 0) continue;
    row.values[target_attributes[i]] = found->tts_values[i];
    row.nulls[target_attributes[i]] = found->tts_isnull[i];
  }
}

Router::Router(OpenTables& tables, OpenTable& target) : tables_(tables), target_(target) {
  if (target.relation()->rd_rel->relkind != RELKIND_PARTITIONED_TABLE) {
    only_leaf_ = &leaf_of(RelationGetRelid(target.relation()));
    return;
  }
  const pg::MemoryScope lasting(target.estate()->es_query_cxt);
  pg::run_as(target.owner(), [&] {
    target.use_settings();
    pg::call([&] {
      statement_ = makeNode(ModifyTableState);
      statement_->ps.state = target.estate();
      statement_->operation = CMD_INSERT;
      statement_->resultRelInfo = statement_->rootResultRelInfo = target.info();
      routing_ = ExecSetupPartitionTupleRouting(target.estate(), target.relation());
    });
  });
}

void Router::close() {
  for (auto& [id, leaf] : leaves_) {
    if (leaf.finder) leaf.finder->close();
  }
  if (routing_ != nullptr) pg::call([&] { ExecCleanupTupleRouting(statement_, routing_); });
}

Leaf& Router::leaf_of(Oid table_id) {
  Leaf& leaf = leaves_[table_id];
  if (leaf.table != nullptr) return leaf;
  leaf.table = &tables_.open(table_id);
  TupleDesc shape = RelationGetDescr(leaf.table->relation());
  for (int i = 0; i < shape->natts; ++i) {
    const FormData_pg_attribute& attribute = *TupleDescAttr(shape, i);
    const int target_number =
        leaf.table == &target_ ? i + 1 : attnameAttNum(target_.relation(), NameStr(attribute.attname), false);
    leaf.target_attributes.push_back(attribute.attisdropped ? -1 : target_number - 1);
  }
  return leaf;
}

Leaf& Router::route(RowValues row) {
  if (only_leaf_ != nullptr) return *only_leaf_;
  TupleTableSlot* slot = target_.new_row();
  std::copy_n(row.values, slot->tts_tupleDescriptor->natts, slot->tts_values);
  std::copy_n(row.nulls, slot->tts_tupleDescriptor->natts, slot->tts_isnull);
  Oid partition = InvalidOid;
  pg::run_as(target_.owner(), [&] {
    target_.use_settings();
    pg::call([&] {
      ExecStoreVirtualTuple(slot);
      partition = RelationGetRelid(
          ExecFindPartition(statement_, target_.info(), routing_, slot, target_.estate())->ri_RelationDesc);
      ResetPerTupleExprContext(target_.estate());
    });
  });
  return leaf_of(partition);
}

std::vector<Leaf*> Router::all_leaves() {
  std::vector<Leaf*> leaves;
  const List* tables =
      pg::call([&] { return find_all_inheritors(RelationGetRelid(target_.relation()), RowExclusiveLock, nullptr); });
  for (int i = 0; i < list_length(tables); ++i) {
    const Oid id = list_nth_oid(tables, i);
    if (pg::call([&] { return get_rel_relkind(id); }) == RELKIND_RELATION) leaves.push_back(&leaf_of(id));
  }
  return leaves;
}

// A unique index of a partitioned table holds every column that any level is partitioned by.
bool Router::is_decided_by(const TablePlan& plan) {
  if (only_leaf_ != nullptr) return true;
  if (is_decided_by_key_) return *is_decided_by_key_;
  Relation table = target_.relation();
  bool has_all = true;
  for (int i = 0; i < std::ssize(plan.columns); ++i) {
    has_all = has_all && (plan.columns[i].is_key || TupleDescAttr(RelationGetDescr(table), i)->attisdropped);
  }
  is_decided_by_key_ = has_all || pg::call([&] {
                         const List* indexes = RelationGetIndexList(table);
                         bool is_covered = false;
                         for (int i = 0; i < list_length(indexes) && !is_covered; ++i) {
                           Relation index = index_open(list_nth_oid(indexes, i), AccessShareLock);
                           const FormData_pg_index& definition = *index->rd_index;
                           is_covered =
                               definition.indisunique && definition.indisvalid &&
                               std::all_of(definition.indkey.values, definition.indkey.values + definition.indnkeyatts,
                                           [&](int number) { return number > 0 && plan.columns[number - 1].is_key; });
                           index_close(index, NoLock);
                         }
                         return is_covered;
                       }) ||
                       has_partitioning_columns(plan, table);
  return *is_decided_by_key_;
}

}  // namespace streams::apply
