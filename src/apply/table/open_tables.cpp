#include "pg/server.h"

#include "apply/table/open_tables.h"

namespace streams::apply {

OpenTable& OpenTables::adopt(Relation relation, Bitmapset* written_attributes) {
  const auto [entry, is_new] =
      tables_.try_emplace(RelationGetRelid(relation), relation, written_attributes, deferred_, waiting_);
  if (is_new) {
    locked_.insert(entry->first);
    open_indexes_ += entry->second.info()->ri_NumIndices;
  } else {
    pg::call([&] { table_close(relation, NoLock); });
  }
  return entry->second;
}

OpenTable& OpenTables::open(Oid table_id) {
  if (const auto entry = tables_.find(table_id); entry != tables_.end()) return entry->second;
  Relation relation = pg::call([&] { return table_open(table_id, RowExclusiveLock); });
  if (relation->rd_rel->relkind != RELKIND_RELATION) {
    throw Failure(sqlstate::kWrongObjectType,
                  cat("partition \"", RelationGetRelationName(relation), "\" is not a table"),
                  "Changes cannot be applied to foreign tables.");
  }
  return adopt(relation, pg::call([&] {
                 return bms_add_range(nullptr, 1 - FirstLowInvalidHeapAttributeNumber,
                                      RelationGetNumberOfAttributes(relation) - FirstLowInvalidHeapAttributeNumber);
               }));
}

void OpenTables::flush() {
  flush_all_but_unique_values();
  waiting_.unique_values.settle();
}

void OpenTables::flush_all_but_unique_values() {
  for (auto& entry : tables_) entry.second.flush_entries();
}

void OpenTables::turn_to(OpenTable& table) {
  OpenTable* before = std::exchange(turned_to_, &table);
  if (before != nullptr && before != &table) before->flush();
}

void OpenTables::fire_deferred_triggers() {
  for (const ForeignKeyCheck& check : std::exchange(deferred_.foreign_keys, {})) {
    OpenTable& table = open(check.table);
    check.run(table.relation(), table.found_row());
  }
  if (deferred_.trigger_owners.empty()) return;
  flush();
  deferred_.fire_triggers();
}

void OpenTables::end_source_transaction() {
  for (const DeferredWork::Check& check : deferred_.checks) {
    // DDL may have dropped it since.
    if (pg::call([&] { return get_rel_relkind(check.table); }) == RELKIND_RELATION) open(check.table).recheck(check);
  }
  deferred_.checks.clear();
  fire_deferred_triggers();
}

void OpenTables::forget_checks_of(Oid table_id) {
  std::erase_if(deferred_.checks, [&](const DeferredWork::Check& check) { return check.table == table_id; });
}

void OpenTables::close() {
  for (auto& entry : tables_) entry.second.close();
  tables_.clear();
  open_indexes_ = 0;
  turned_to_ = nullptr;
}

void refresh_snapshot() {
  pg::call([] {
    CommandCounterIncrement();
    PopActiveSnapshot();
    PushActiveSnapshot(GetTransactionSnapshot());
  });
}

}  // namespace streams::apply
