#include "pg/server.h"

#include "ddl/chosen_names.h"

#include "ddl/queries.h"
#include "ddl/renames.h"

extern "C" {
#include "catalog/pg_constraint.h"
}

namespace streams::ddl {
namespace {

ChosenNames* innermost_names = nullptr;

}  // namespace

bool ChosenNames::may_come_from(const Node* command) {
  constexpr std::array kKinds{T_CreateStmt,      T_AlterTableStmt,   T_IndexStmt,
                              T_CreateStatsStmt, T_CreateDomainStmt, T_AlterDomainStmt};
  return std::ranges::count(kKinds, nodeTag(command)) > 0;
}

ChosenNames::ChosenNames(Node* command)
    : outer_(std::exchange(innermost_names, this)), rebuilds_(step_of(command, AT_AlterColumnType) != nullptr) {}

ChosenNames::~ChosenNames() { innermost_names = outer_; }

// A replayed statement that is captured again has two collectors.
void ChosenNames::note(Oid catalog, Oid object, bool is_internal) {
  if (catalog != RelationRelationId && catalog != ConstraintRelationId && catalog != StatisticExtRelationId) return;
  for (ChosenNames* names = innermost_names; names != nullptr; names = names->outer_) {
    if (!is_internal || !names->rebuilds_) names->made_by_catalog_[catalog].push_back(object);
  }
}

std::vector<ChosenNames::Part> ChosenNames::parts() const {
  const auto made_in = [&](Oid catalog) {
    const auto made = made_by_catalog_.find(catalog);
    return made != made_by_catalog_.end() ? made->second : std::span<const Oid>();
  };
  if (made_by_catalog_.empty()) return {};
  return queries::named_parts(made_in(RelationRelationId), made_in(ConstraintRelationId),
                              made_in(StatisticExtRelationId));
}

format::DdlRecord::Pairs ChosenNames::list() const {
  format::DdlRecord::Pairs names;
  for (const auto& [definition, name, renaming] : parts()) names.emplace_back(definition, name);
  return names;
}

std::vector<std::string> ChosenNames::renames_to(const format::DdlRecord::Pairs& wanted) const {
  return wanted.empty() ? std::vector<std::string>() : renames(parts(), wanted);
}

std::vector<std::string> ChosenNames::renames(std::vector<Part> made, const format::DdlRecord::Pairs& wanted) {
  std::multimap<std::string, std::string> unmet(wanted.begin(), wanted.end());
  std::vector<Part> misnamed = std::move(made);
  std::erase_if(misnamed, [&](const Part& part) {
    const auto [first, last] = unmet.equal_range(part.definition);
    const auto same = std::find_if(first, last, [&](const auto& entry) { return entry.second == part.name; });
    if (same == last) return false;
    unmet.erase(same);
    return true;
  });

  struct Rename {
    std::string from;
    std::string to;
    std::string text;
  };
  std::vector<Rename> renames;
  for (const auto& [definition, name, renaming] : misnamed) {
    if (const auto match = unmet.extract(definition)) {
      renames.push_back({name, match.mapped(), renaming + pg::quoted(match.mapped())});
    }
  }
  // One may have to give up the name that another needs.
  std::vector<std::string> statements;
  while (!renames.empty()) {
    auto next = std::ranges::find_if(
        renames, [&](const Rename& rename) { return std::ranges::count(renames, rename.to, &Rename::from) == 0; });
    if (next == renames.end()) next = renames.begin();
    statements.push_back(next->text);
    renames.erase(next);
  }
  return statements;
}

}  // namespace streams::ddl
