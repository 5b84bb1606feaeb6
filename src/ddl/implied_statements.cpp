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
  // Of the table, in $1.
  const char* before;
  // Gives each statement's relation and text. The answer of `before` is $2.
  const char* after;
};

namespace {

using pg::as;

// An index whose concurrent build failed has not travelled, and rebuilding completes it. REINDEX CONCURRENTLY gives it
// another OID.
constexpr ImpliedStatements::Kind kCompletedIndexes{
    "INDEX", "CREATE INDEX",
    R"(SELECT ARRAY(SELECT indexrelid::regclass FROM pg_index JOIN pg_class ON oid = indexrelid
                    WHERE NOT indisvalid AND relkind = 'i' AND $1 IN (0, indrelid, pg_partition_root(indrelid))
                      AND NOT EXISTS (SELECT FROM pg_stat_progress_create_index WHERE relid = indrelid)))",
    R"(SELECT indexrelid, regexp_replace(pg_get_indexdef(indexrelid), 'INDEX', 'INDEX IF NOT EXISTS')
       FROM unnest($2::text[]) AS name JOIN pg_index ON indexrelid = to_regclass(name) WHERE indisvalid)"};

constexpr ImpliedStatements::Kind kClusteredIndexes{
    "TABLE", "ALTER TABLE", "SELECT ARRAY(SELECT indexrelid FROM pg_index WHERE indisclustered)",
    R"(SELECT indrelid, format('ALTER TABLE %s CLUSTER ON %I', indrelid::regclass, relname)
       FROM pg_index JOIN pg_class ON oid = indexrelid
       WHERE indisclustered AND indexrelid <> ALL ($2::oid[])
         AND (indrelid = $1 OR $1 IN (SELECT pg_partition_ancestors(indrelid))))"};

// The destination detaches at once, which does not leave the partition's bound behind as a constraint.
constexpr ImpliedStatements::Kind kAddedConstraints{"TABLE", "ALTER TABLE",
                                                    "SELECT ARRAY(SELECT oid FROM pg_constraint WHERE conrelid = $1)",
                                                    R"(SELECT conrelid,
              format('ALTER TABLE %s ADD CONSTRAINT %I %s', conrelid::regclass, conname, pg_get_constraintdef(oid))
       FROM pg_constraint WHERE conrelid = $1 AND contype = 'c' AND oid <> ALL ($2::oid[]))"};

// A role may be allowed to maintain a table, and not to alter it.
void attribute_to_owner(core::DdlRecord& record, Oid relation) {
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
    if (has_ddl_rules()) watch(kCompletedIndexes, nullptr);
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
  with_catalog_rights([&] { watched_.push_back({&kind, table, pg::query_value<std::string>(kind.before, table)}); });
  if (&kind == &kCompletedIndexes && watched_.back().before == "{}") watched_.pop_back();
}

void ImpliedStatements::log() const {
  for (const Watched& each : watched_) {
    std::vector<std::tuple<Oid, std::string>> statements;
    with_catalog_rights([&] { statements = pg::query<Oid, std::string>(each.kind->after, each.table, each.before); });
    for (const auto& [relation, text] : statements) {
      const std::optional<Subject> subject = subject_of_relation(relation);
      if (!subject || !is_ddl_captured(*subject)) continue;
      core::DdlRecord record = record_of_session();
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
