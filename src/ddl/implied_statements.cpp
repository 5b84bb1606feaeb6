#include "pg/server.h"

#include "ddl/implied_statements.h"

#include "ddl/queries.h"
#include "ddl/journal.h"
#include "ddl/renames.h"
#include "ddl/settings.h"

namespace streams::ddl {

struct ImpliedStatements::Kind {
  const char* object_type;
  const char* command_type;
  std::string (*before)(Oid table);
  std::vector<queries::ImpliedStatement> (*after)(Oid table, const std::string& before);
};

namespace {

using pg::as;

// An index whose concurrent build failed has not travelled, and rebuilding completes it.
constexpr ImpliedStatements::Kind kCompletedIndexes{"INDEX", "CREATE INDEX", queries::invalid_indexes,
                                                    queries::indexes_made_valid};

constexpr ImpliedStatements::Kind kClusteredIndexes{"TABLE", "ALTER TABLE", queries::clustered_indexes,
                                                    queries::indexes_made_clustered};

// The destination detaches at once, which does not leave the partition's bound behind as a constraint.
constexpr ImpliedStatements::Kind kAddedConstraints{"TABLE", "ALTER TABLE", queries::constraints,
                                                    queries::added_checks};

// A role may be allowed to maintain a table, and not to alter it.
void attribute_to_owner(format::DdlRecord& record, Oid relation) {
  const Oid owner = pg::call([&] {
    return reinterpret_cast<Form_pg_class>(GETSTRUCT(SearchSysCacheCopy1(RELOID, ObjectIdGetDatum(relation))))
        ->relowner;
  });
  if (pg::call([&] { return has_privs_of_role(GetUserId(), owner); })) return;
  record.role = pg::call([&] { return GetUserNameFromId(owner, false); });
  record.is_by_superuser = pg::call([&] { return superuser_arg(owner); });
}

}  // namespace

const PartitionCmd* concurrent_detach_in(Node* command) {
  const AlterTableCmd* step = step_of(command, AT_DetachPartition);
  return step != nullptr && as<PartitionCmd>(step->def)->concurrent ? as<PartitionCmd>(step->def) : nullptr;
}

bool may_rebuild_indexes(const Node* command) {
  if (!IsA(command, VacuumStmt)) {
    return IsA(command, ReindexStmt) || IsA(command, ClusterStmt) || IsA(command, TruncateStmt);
  }
  return std::ranges::any_of(pg::items<DefElem>(reinterpret_cast<const VacuumStmt*>(command)->options),
                             [](const DefElem* option) { return std::string_view(option->defname) == "full"; });
}

ImpliedStatements::ImpliedStatements(Node* command, bool travels) {
  if (may_rebuild_indexes(command)) {
    if (queries::has_ddl_rules()) watch(kCompletedIndexes, nullptr);
  } else if (const PartitionCmd* detach = travels ? concurrent_detach_in(command) : nullptr) {
    watch(kAddedConstraints, detach->name);
  } else if (travels && IsA(command, AlterTableStmt)) {
    watch(kCompletedIndexes, as<AlterTableStmt>(command)->relation);
  }
  if (IsA(command, ClusterStmt) && as<ClusterStmt>(command)->indexname != nullptr) {
    watch(kClusteredIndexes, as<ClusterStmt>(command)->relation);
  }
}

void ImpliedStatements::watch(const Kind& kind, const RangeVar* name) {
  const Oid table = name != nullptr ? pg::call([&] { return RangeVarGetRelid(name, NoLock, true); }) : InvalidOid;
  watched_.push_back({&kind, table, kind.before(table)});
  if (&kind == &kCompletedIndexes && watched_.back().before == "{}") watched_.pop_back();
}

void ImpliedStatements::log() const {
  for (const Watched& each : watched_) {
    for (const auto& [relation, text] : each.kind->after(each.table, each.before)) {
      const std::optional<Subject> subject = subject_of_relation(relation);
      if (!subject || !queries::is_ddl_captured(*subject)) continue;
      format::DdlRecord record = record_of_session();
      attribute_to_owner(record, relation);
      record.command_type = each.kind->command_type;
      record.object_type = each.kind->object_type;
      record.object = subject->object;
      record.text = text;
      log_statement(*subject, record);
    }
  }
}

}  // namespace streams::ddl
