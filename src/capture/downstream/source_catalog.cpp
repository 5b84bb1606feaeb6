#include "pg/server.h"

#include "capture/downstream/source_catalog.h"

#include "base/checksum.h"

namespace streams::capture::downstream {

SourceCatalog::SourceCatalog(const std::string& facts_by_id) {
  for (Facts& facts : queries::parse_facts(facts_by_id)) {
    const Oid id = facts.id;
    if (!facts.json.empty()) committed_[id] = std::make_shared<Facts>(std::move(facts));
  }
}

void SourceCatalog::see_as(const Changes& changes) {
  if (changes.empty() && uncommitted_.empty()) return;
  uncommitted_.clear();
  for (const Change& change : changes) uncommitted_[change.facts->id] = change.facts;
  ++version_;
}

void SourceCatalog::change(Changes& changes, TransactionId subtransaction, Facts facts) {
  changes.push_back({subtransaction, std::make_shared<Facts>(std::move(facts))});
  uncommitted_[changes.back().facts->id] = changes.back().facts;
  ++version_;
}

void SourceCatalog::commit(const Changes& changes) {
  for (const Change& change : changes) {
    committed_[change.facts->id] = change.facts;
    if (change.facts->json.empty()) committed_.erase(change.facts->id);
    ++version_;
  }
  see_as({});
}

const Facts* SourceCatalog::find(Oid table) const {
  for (const Tables* tables : {&uncommitted_, &committed_}) {
    if (const auto found = tables->find(table); found != tables->end())
      return found->second->json.empty() ? nullptr : found->second.get();
  }
  return nullptr;
}

template <typename Test>
const Facts* SourceCatalog::find_if(Test&& test) const {
  for (const Tables* tables : {&uncommitted_, &committed_}) {
    for (const auto& [id, facts] : *tables) {
      if (test(*facts) && find(id) == facts.get()) return facts.get();
    }
  }
  return nullptr;
}

const Facts* SourceCatalog::find(const format::TableName& name) const {
  return find_if([&](const Facts& facts) { return facts.name == name.name && facts.schema == name.schema; });
}

const Facts* SourceCatalog::table_of_index(Oid index) const {
  return find_if([id = cat(index)](const Facts& facts) { return std::ranges::count(facts.indexes, id) > 0; });
}

std::vector<Oid> SourceCatalog::tables() const {
  std::vector<Oid> ids;
  for (const auto& entry : committed_) ids.push_back(entry.first);
  return ids;
}

std::vector<const Facts*> SourceCatalog::lineage_of(const Facts& table) const {
  std::vector<const Facts*> lineage{&table};
  while (const Facts* parent = find(lineage.back()->parent)) {
    if (std::ranges::count(lineage, parent) > 0) break;
    lineage.push_back(parent);
  }
  return lineage;
}

format::TableDefinition SourceCatalog::describe(const Facts& table) const {
  format::TableDefinition definition;
  for (const Facts* member : lineage_of(table)) {
    definition.lineage.push_back({member->schema, member->name});
    for (std::size_t i = 0; i + 1 < member->former_names.size(); i += 2)
      definition.former_names.push_back({member->former_names[i], member->former_names[i + 1]});
  }
  definition.bound_checksum = table.bound.empty() ? 0 : crc32c(table.bound);
  definition.encoding = GetDatabaseEncodingName();
  definition.captured_from = table.captured_from;
  definition.has_unvalidated = table.has_unvalidated;
  return definition;
}

std::vector<format::RowCondition> SourceCatalog::bounds_of(const Facts& table) const {
  std::vector<format::RowCondition> bounds;
  for (const Facts* member : lineage_of(table)) bounds.push_back({member->condition, member->condition_columns});
  bounds.pop_back();
  return bounds;
}

}  // namespace streams::capture::downstream
