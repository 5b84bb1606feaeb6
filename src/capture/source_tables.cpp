#include "pg/server.h"

#include "capture/source_tables.h"

#include "ddl/former_names.h"
#include "pg/compat.h"
#include "pg/names.h"
#include "ddl/repack.h"
#include "rules/load_rules.h"

namespace streams::capture {
namespace {

// The server's callbacks cannot be taken back, so they reach the cache through this.
SourceTables* instance = nullptr;

bool has_user_data(Relation table, const format::TableName& name) {
  const char kind = table->rd_rel->relkind;
  return (kind == RELKIND_RELATION || kind == RELKIND_PARTITIONED_TABLE) &&
         RelationGetRelid(table) >= FirstNormalObjectId && name.schema != "streams_catalog" &&
         !pg::call([&] { return ddl::is_work_schema(RelationGetNamespace(table)); });
}

}  // namespace

SourceTables::SourceTables(std::string source_database) : source_database_(std::move(source_database)) {
  instance = this;
  pg::call([] {
    CacheRegisterRelcacheCallback(on_table_change, 0);
    for (const int cache : {NAMESPACEOID, AUTHOID, AUTHMEMROLEMEM}) {
      CacheRegisterSyscacheCallback(
          cache, [](Datum argument, int, uint32) { on_table_change(argument, InvalidOid); }, 0);
    }
  });
}

SourceTables::~SourceTables() { instance = nullptr; }

void SourceTables::on_table_change(Datum /*argument*/, Oid table) {
  if (instance != nullptr) instance->invalidate(table);
}

void SourceTables::invalidate(Oid table) {
  // Renaming a partitioned table changes its partitions' lineage, but sends no invalidation for them.
  if (!OidIsValid(table) || ancestors_.contains(table)) {
    for (auto& entry : tables_) entry.second.is_valid = false;
  } else if (const auto entry = tables_.find(table); entry != tables_.end()) {
    entry->second.is_valid = false;
    ++invalidations_;
  }
}

void SourceTables::prune() {
  if (invalidations_ < 1000) return;
  evaluator_.prune();
  std::erase_if(tables_, [](const auto& entry) { return !entry.second.is_valid; });
  by_storage_.clear();
  for (auto& [id, table] : tables_) by_storage_[table.storage] = &table;
  invalidations_ = 0;
}

void SourceTables::load(const runtime::Worker& worker) {
  evaluator_.forget();
  rules_ = rules::load_rules(worker.id());
  may_take_tagged_ = rules_.may_take_tagged();
  rights_.load(worker.user());
  invalidate(InvalidOid);
}

rules::TableRules SourceTables::rules_for(const format::TableDefinition& table) const {
  std::vector<format::TableName> names = table.lineage;
  names.insert(names.end(), table.former_names.begin(), table.former_names.end());
  return rules_.for_table(names, source_database_, table.is_ddl ? rules::RuleKind::Ddl : rules::RuleKind::Dml);
}

SourceTable& SourceTables::find(Relation table) {
  SourceTable& entry = tables_[RelationGetRelid(table)];
  if (!entry.is_valid) {
    by_storage_.erase(std::exchange(entry.storage, 0));
    describe(table, entry);
    ancestors_.insert(entry.lineage.begin() + 1, entry.lineage.end());
    entry.is_valid = true;
  }
  return entry;
}

SourceTable& SourceTables::find(Relation table, std::uint64_t storage) {
  SourceTable& entry = find(table);
  if (entry.storage == 0) by_storage_[entry.storage = storage] = &entry;
  return entry;
}

SourceTable* SourceTables::known_table_in(std::uint64_t storage) {
  const auto entry = by_storage_.find(storage);
  return entry != by_storage_.end() && entry->second->is_valid ? entry->second : nullptr;
}

void SourceTables::describe(Relation table, SourceTable& entry) const {
  format::TableDefinition definition;
  definition.lineage = pg::lineage_of(table, entry.lineage);
  entry.readable_until = kNoScn;
  entry.own_name = definition.lineage.front().schema == "streams_catalog" ? definition.lineage.front().name : "";
  if (!has_user_data(table, definition.lineage.front())) {
    entry.description.reset();
    return;
  }
  definition.former_names = ddl::former_names_of(entry.lineage, definition.lineage);
  entry.rules = rules_for(definition);
  definition.bound_checksum = pg::bound_checksum_of(table);
  definition.encoding = GetDatabaseEncodingName();
  definition.captured_from = entry.rules.passing_since();
  entry.encoder = std::make_unique<RowEncoder>(table, definition);
  // Most invalidations change nothing that travels.
  if (!entry.description || definition != *entry.description) entry.description = format::Table::create(definition);
}

}  // namespace streams::capture
