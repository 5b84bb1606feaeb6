#include "pg/server.h"

#include "apply/table/truncation.h"

#include "apply/table/own_rows.h"
#include "apply/table/target.h"
#include "apply/table/out_of_step.h"
#include "pg/compat.h"
#include "pg/identity.h"
#include "pg/names.h"
#include "pg/partitions.h"

extern "C" {
#include "catalog/heap.h"
}

namespace streams::apply {
namespace {

// Triggers run as the role that truncates, so that must be their table's owner.
Oid role_for(const List* tables) {
  Oid role = InvalidOid;
  for (int i = 0; i < list_length(tables); ++i) {
    auto* table = static_cast<Relation>(list_nth(tables, i));
    if (!table_code::has_firing_trigger(table, table_code::TriggerLevel::Truncate)) continue;
    if (OidIsValid(role) && role != table->rd_rel->relowner) {
      throw Failure(sqlstate::kFeatureNotSupported, "one TRUNCATE would fire the triggers of several tables' owners",
                    "Give the tables one owner, or disable a trigger, and retry the transaction.");
    }
    role = table->rd_rel->relowner;
  }
  return OidIsValid(role) ? role : BOOTSTRAP_SUPERUSERID;
}

void truncate_together(OpenTables& tables, List* ids, bool restarts_identity) {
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
    table_code::use_code_settings_for_truncating(opened);
    pg::call([&] { pg::truncate_tables(opened, ids, logged, restarts_identity); });
  });
  for (int i = 0; i < list_length(opened); ++i) {
    pg::call([&] { table_close(static_cast<Relation>(list_nth(opened, i)), NoLock); });
  }
}

void add_tree(List*& ids, Oid table, LOCKMODE lock) {
  const List* tree = lock_tree(table, lock);
  ids = pg::call([&] { return list_concat_unique_oid(ids, tree); });
}

// Whether the table will be empty once these partitions of it are.
bool is_empty_but_for(Oid table, const List* emptied) {
  const List* tree = lock_tree(table, AccessExclusiveLock);
  for (int i = 0; i < list_length(tree); ++i) {
    const Oid id = list_nth_oid(tree, i);
    if (list_member_oid(emptied, id) || pg::call([&] { return get_rel_relkind(id); }) == RELKIND_PARTITIONED_TABLE) {
      continue;
    }
    if (has_rows(id)) return false;
  }
  return true;
}

}  // namespace

void Truncation::add(const format::Change& change, std::span<const format::TableName> names) {
  command_ = change.command;
  requests_.push_back({pg::local_lineage(*change.table),
                       {names.begin(), names.end()},
                       pg::local_truncated_rows(*change.table),
                       change.table->bound_checksum});
}

// A partitioned table stands for its partitions if they have all come with it, to the same table and through the same
// rules. Otherwise they stand for themselves.
std::vector<const Truncation::Request*> Truncation::without_repeats(std::vector<Request>& requests) {
  const auto key_at = [](const Request& request, std::size_t level) {
    return std::tuple(request.target, request.lineage[level], request.rows.subsets, request.rows.has_other_values,
                      request.rows.has_unknown_rows);
  };
  using Key = decltype(key_at(requests.front(), 0));
  std::set<Key> whole;
  std::map<Key, std::uint32_t> whole_parts;
  std::vector<const Request*> found;
  std::ranges::stable_sort(requests, std::greater(), [](const Request& request) { return request.lineage.size(); });
  for (const Request& request : requests) {
    if (whole_parts[key_at(request, 0)] < request.rows.parts || !whole.insert(key_at(request, 0)).second) continue;
    if (request.level > 0) ++whole_parts[key_at(request, 1)];
    found.push_back(&request);
  }
  std::erase_if(found, [&](const Request* request) {
    for (std::size_t level = 1; level <= request->level; ++level) {
      if (whole.contains(key_at(*request, level))) return true;
    }
    return false;
  });
  return found;
}

// The target's partition that has the name of the source's, if it holds the same rows.
Oid Truncation::find_equal_partition(const Request& request) {
  const format::TableName& name = request.lineage.front();
  if (request.rows.bounds.size() >= request.level) {
    return equal_partition(name, request.target, std::span(request.rows.bounds).first(request.level));
  }
  // An equal bound says nothing of the levels above it, nor of a default partition's rows.
  return namesake_partition(name, request.target, request.level, [&](Relation table) {
    return request.level == 1 && pg::bound_checksum_of(table) == request.bound_checksum &&
           pg::call([&] { return get_default_partition_oid(request.target); }) != RelationGetRelid(table);
  });
}

// Adds to what goes from a table or a partition here.
void Truncation::find_rows(const Request& request, std::map<Oid, std::string>& conditions) {
  const format::TruncatedRows& rows = request.rows;
  const Oid equal = request.level == 0 ? request.target : find_equal_partition(request);
  const Oid table = OidIsValid(equal) ? equal : request.target;
  if (OidIsValid(equal) && rows.subsets.empty() && !rows.has_unknown_rows) {
    conditions[table] = kEveryRow;
    return;
  }
  if (!has_rows(table)) return;

  const OwnRows own{table, request.lineage.front(), rows.is_for_copy};
  if (rows.has_unknown_rows) own.refuse("a negative rule tests their values, or a subset's condition is too long");
  if (rows.has_other_values) own.refuse("a transformation drops or may change the values that tell them");
  std::vector<format::RowCondition> terms = rows.subsets;
  if (!OidIsValid(equal)) {
    if (rows.bounds.size() < request.level) own.refuse("the partition's constraint did not come with it");
    terms.insert(terms.end(), rows.bounds.begin(), rows.bounds.begin() + static_cast<int>(request.level));
  }
  std::string& condition = conditions[table];
  if (condition != kEveryRow) condition += cat(condition.empty() ? "" : " OR ", own.sql_for(terms));
}

void Truncation::run(OpenTables& tables, const WritePolicy& policy, const Remover& remove) {
  std::vector<Request> requests = take_requests();
  const bool is_for_copy = requests.front().rows.is_for_copy;
  bool is_reload = false;
  // The tables that the source truncated as such, and not only a partition of.
  std::set<Oid> named;
  for (Request& request : requests) {
    Relation target = open_first_of(request.names);
    request.target = RelationGetRelid(target);
    check_table_right(target, policy.user, is_for_copy ? ACL_DELETE : ACL_TRUNCATE,
                      is_for_copy ? "DELETE" : "TRUNCATE");
    pg::call([&] { table_close(target, NoLock); });
    const auto name = std::ranges::find(request.lineage, pg::name_of_table(request.target));
    request.level = name == request.lineage.end() ? 0 : name - request.lineage.begin();
    if (request.level == 0 && !is_for_copy) named.insert(request.target);
    // A handler gets no LCR for the partitions of a table that it has got.
    if (!policy.is_from_stream) request.rows.parts = 0;
    is_reload |= request.rows.is_reload;
  }
  std::map<Oid, std::string> conditions;
  for (const Request* request : without_repeats(requests)) find_rows(*request, conditions);
  if (policy.is_from_stream && !is_for_copy) check_spares_detached(policy.source_database, conditions);

  List* truncated = NIL;
  List* touched = NIL;
  for (const auto& [table, condition] : conditions) {
    const bool may_truncate = !is_for_copy && (condition == kEveryRow || named.contains(table));
    add_tree(touched, table, may_truncate ? AccessExclusiveLock : RowExclusiveLock);
    if (policy.is_from_stream) {
      OwnRows{table, pg::name_of_table(table), is_for_copy}.refuse_if_shared(condition, policy.source_database);
    }
    if (may_truncate && (condition == kEveryRow || !has_rows(table, cat("(", condition, ") IS NOT TRUE")))) {
      add_tree(truncated, table, NoLock);
    } else {
      // It leaves a copy's readers the old rows until the commit.
      remove(table, condition, tables.deferred());
    }
  }
  // The table itself has the identity to restart, and the triggers.
  for (const Oid table : named) {
    add_tree(touched, table, AccessExclusiveLock);
    if (is_empty_but_for(table, truncated)) add_tree(truncated, table, NoLock);
  }

  // The server truncates no table that another refers to, but the source has seen to those references.
  const List* referring = pg::call([&] { return heap_truncate_find_FKs(truncated); });
  if (referring != NIL && (is_reload || pg::call([&] { return list_difference_oid(referring, touched); }) == NIL)) {
    for (const auto& [table, condition] : conditions) {
      if (list_member_oid(truncated, table)) delete_rows(table, kEveryRow, tables.deferred());
    }
  } else if (truncated != NIL) {
    truncate_together(tables, truncated, restarts_identity());
  }
  refresh_snapshot();
}

}  // namespace streams::apply
