#include "pg/server.h"

#include "apply/truncation.h"

#include "apply/target.h"
#include "pg/compat.h"
#include "pg/identity.h"
#include "pg/names.h"

namespace streams::apply {
namespace {

// A source's partition can be emptied here only as a partition of the same name and bound.
Oid find_partition(const core::Table& source, const core::TableName& name, Oid target) {
  const Oid id = pg::call([&] {
    return RangeVarGetRelid(makeRangeVar(pstrdup(name.schema.c_str()), pstrdup(name.name.c_str()), -1),
                            AccessExclusiveLock, true);
  });
  if (OidIsValid(id)) {
    Relation table = pg::call([&] { return relation_open(id, NoLock); });
    std::vector<Oid> lineage;
    pg::lineage_of(table, lineage);
    const bool is_twin =
        std::ranges::count(lineage, target) > 0 && pg::bound_checksum_of(table) == source.bound_checksum;
    pg::call([&] { relation_close(table, NoLock); });
    if (is_twin) return id;
  }
  throw Failure(sqlstate::kUndefinedTable,
                cat("the source truncated partition ", name, ", but table ", pg::name_of_table(target),
                    " has no partition of that name and bound"),
                "Partition the table as the source does, or delete those rows and set the partition's instantiation "
                "SCN past this transaction. Then retry the transaction.");
}

// Triggers run as the role that truncates, so that must be their table's owner.
Oid role_for(const List* tables) {
  Oid role = InvalidOid;
  for (int i = 0; i < list_length(tables); ++i) {
    auto* table = static_cast<Relation>(list_nth(tables, i));
    if (!has_firing_trigger(table, TriggerLevel::Truncate)) continue;
    if (OidIsValid(role) && role != table->rd_rel->relowner) {
      throw Failure(sqlstate::kFeatureNotSupported, "one TRUNCATE would fire the triggers of several tables' owners",
                    "Give the tables one owner, or disable a trigger, and retry the transaction.");
    }
    role = table->rd_rel->relowner;
  }
  return OidIsValid(role) ? role : BOOTSTRAP_SUPERUSERID;
}

}  // namespace

void Truncation::add(const core::Change& change, std::span<const core::TableName> names) {
  command_ = change.command;
  requests_.push_back({change.table, {names.begin(), names.end()}});
}

void Truncation::run(OpenTables& tables, Oid user) {
  const std::vector<Request> requests = std::exchange(requests_, {});
  std::set<core::TableName> truncated;
  for (const Request& request : requests) truncated.insert(request.source->lineage.front());

  List* ids = NIL;
  for (const auto& [source, names] : requests) {
    Relation target = open_first_of(names);
    const Oid target_id = RelationGetRelid(target);
    check_table_right(target, user, ACL_TRUNCATE, "TRUNCATE");
    pg::call([&] { table_close(target, NoLock); });

    const std::vector<core::TableName> lineage = pg::local_lineage(*source);
    const auto level = std::ranges::find(lineage, pg::name_of_table(target_id)) - lineage.begin();
    const auto is_truncated = [&](const core::TableName& name) { return truncated.contains(name); };
    if (std::any_of(source->lineage.begin() + 1, source->lineage.begin() + level + 1, is_truncated)) continue;
    const Oid id = level == 0 ? target_id : find_partition(*source, lineage.front(), target_id);
    ids = pg::call([&] {
      LockRelationOid(id, AccessExclusiveLock);
      // The children of plain inheritance are tables of their own in a stream.
      const bool is_partitioned = get_rel_relkind(id) == RELKIND_PARTITIONED_TABLE;
      return list_concat_unique_oid(
          ids, is_partitioned ? find_all_inheritors(id, AccessExclusiveLock, nullptr) : lappend_oid(NIL, id));
    });
  }

  List* opened = NIL;
  List* logged = NIL;
  for (int i = 0; i < list_length(ids); ++i) {
    tables.forget_checks_of(list_nth_oid(ids, i));
    pg::call([&] {
      Relation table = table_open(list_nth_oid(ids, i), NoLock);
      CheckTableNotInUse(table, "TRUNCATE");
      opened = lappend(opened, table);
      if (RelationIsLogicallyLogged(table)) logged = lappend_oid(logged, RelationGetRelid(table));
    });
  }
  pg::run_as(role_for(opened), [&] {
    pg::call([&] { pg::truncate_tables(opened, ids, logged, command_ == core::Command::TruncateRestartingIdentity); });
  });
  for (int i = 0; i < list_length(opened); ++i) {
    pg::call([&] { table_close(static_cast<Relation>(list_nth(opened, i)), NoLock); });
  }
  refresh_snapshot();
}

}  // namespace streams::apply
