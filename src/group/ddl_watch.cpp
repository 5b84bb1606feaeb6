#include "pg/server.h"

#include "group/ddl_watch.h"

#include "apply/member/members_ddl.h"
#include "ddl/subject.h"
#include "pg/catalog_access.h"
#include "pg/commands.h"
#include "stamps/statements.h"
#include "pg/snapshot.h"

namespace streams::group {
namespace {

struct Touched {
  std::vector<Oid> relations;
  std::vector<Oid> created;
  // Of the statement that this one runs within.
  const Touched* outer = nullptr;
};

// Such a relation is followed when that statement ends.
bool is_being_created(const Touched* statement, Oid relation) {
  return statement != nullptr &&
         (std::ranges::count(statement->created, relation) > 0 || is_being_created(statement->outer, relation));
}

// Of the innermost statement that is being watched.
Touched* touched = nullptr;
// The statements of ddl.sql itself are not.
bool is_following = false;
// Whether the transaction has called setval, and whether it has since it last inserted.
bool has_set_sequence = false;
bool has_just_set_sequence = false;
ExecutorStart_hook_type next_executor_hook = nullptr;

template <typename Value>
class Replaced {
 public:
  Replaced(Value& variable, Value value) : variable_(variable), outer_(std::exchange(variable, value)) {}
  Replaced(const Replaced&) = delete;
  Replaced& operator=(const Replaced&) = delete;
  ~Replaced() { variable_ = outer_; }

 private:
  Value& variable_;
  Value outer_;
};

// Without SQL, since all DDL of all databases asks.
bool has_any_row(const char* name) {
  return pg::call([&] {
    Relation table = pg::open_own_table(name, AccessShareLock);
    if (table == nullptr) return false;
    Snapshot now = RegisterSnapshot(GetLatestSnapshot());
    SysScanDesc scan = systable_beginscan(table, InvalidOid, false, now, 0, nullptr);
    const bool has_row = systable_getnext(scan) != nullptr;
    systable_endscan(scan);
    UnregisterSnapshot(now);
    table_close(table, AccessShareLock);
    return has_row;
  });
}

template <typename Body>
void follow(Body&& body) {
  const Replaced following(is_following, true);
  const Replaced<Touched*> unwatched(touched, nullptr);
  pg::call([] { CommandCounterIncrement(); });
  pg::with_snapshot([&] { pg::with_catalog_rights(body); });
}

// Those of ALTER TABLE; none for any other statement.
std::span<AlterTableCmd*> steps_of(Node* command) {
  return pg::items<AlterTableCmd>(IsA(command, AlterTableStmt) ? pg::as<AlterTableStmt>(command)->cmds : NIL);
}

bool has_using_clause(const AlterTableCmd* step) {
  return step->subtype == AT_AlterColumnType && pg::as<ColumnDef>(step->def)->raw_default != nullptr;
}

Oid id_of(const RangeVar* name) {
  return pg::call([&] { return RangeVarGetRelid(name, NoLock, true); });
}

Node* ddl_in(Node* command) {
  if (IsA(command, ExplainStmt)) command = pg::as<Query>(pg::as<ExplainStmt>(command)->query)->utilityStmt;
  return command != nullptr && ddl::can_travel(command) ? command : nullptr;
}

void run_watched(const pg::UtilityCall& utility, Node* command) {
  const apply::member::MembersDdl* member = apply::member::MembersDdl::current();
  const bool is_applications = stamps::is_applications_write();
  // The last three fields of a streams_catalog.ddl_origin.
  std::vector<std::string> origin;
  if (member != nullptr) origin = {member->origin, cat(member->transaction.xid), cat(member->transaction.commit_scn)};
  Touched own{{}, {}, touched};
  std::vector<std::string> schemas;
  std::vector<std::string> names;
  pg::with_snapshot([&] {
    for (const ddl::Subject& subject : ddl::subjects_of(command, utility.text)) {
      if (subject.is_local || subject.names.empty()) continue;
      if (OidIsValid(subject.table)) own.relations.push_back(subject.table);
      schemas.push_back(subject.names.back().schema);
      names.push_back(subject.names.back().name);
    }
  });
  Oid attached = InvalidOid;
  Oid retyped = InvalidOid;
  for (const AlterTableCmd* step : steps_of(command)) {
    if (step->subtype == AT_AlterColumnType) retyped = id_of(pg::as<AlterTableStmt>(command)->relation);
    if (step->subtype != AT_AttachPartition && step->subtype != AT_DetachPartition) continue;
    own.relations.push_back(id_of(pg::as<PartitionCmd>(step->def)->name));
    if (step->subtype == AT_AttachPartition) attached = own.relations.back();
  }
  const Oid role = GetUserId();
  if (is_applications || member != nullptr) {
    follow([&] {
      pg::execute(
          "SELECT streams_catalog.before_ddl(($1, $2[1], $2[2], $2[3])::streams_catalog.ddl_origin, $3, $4, $5, $6, "
          "$7)",
          is_applications, origin, schemas, names, attached, retyped, role);
    });
  }
  {
    const Replaced watched(touched, &own);
    pg::call([&] { utility.proceed(); });
  }
  std::erase_if(own.relations, [&](Oid relation) { return is_being_created(own.outer, relation); });
  // The statement may have dropped the extension.
  if ((own.relations.empty() && schemas.empty()) || !has_any_row("writer")) return;
  follow([&] {
    pg::execute(
        "SELECT streams_catalog.after_ddl(($1, $2[1], $2[2], $2[3])::streams_catalog.ddl_origin, $3, $4, $5, $6, $7)",
        is_applications, origin, schemas, names, own.relations, own.created,
        std::ranges::any_of(steps_of(command), has_using_clause));
  });
}

void note_relation(ObjectAccessType access, Oid relation, int column) {
  // Its table may lose its key.
  if (access == OAT_DROP && get_rel_relkind(relation) == RELKIND_INDEX) relation = IndexGetRelation(relation, true);
  pg::entry([&] {
    touched->relations.push_back(relation);
    if (access == OAT_POST_CREATE && column == 0) touched->created.push_back(relation);
  });
}

// setval knows nothing of the other members' values. After an abort, the manager sees to this.
void align_sequences() {
  if (XactReadOnly || IsInParallelMode()) return;
  pg::entry([] {
    if (!has_any_row("own_group")) return;
    follow([] { pg::execute("SELECT streams_catalog.align_sequence(s, true) FROM streams_catalog.group_sequence s"); });
  });
}

void align_before_insert(QueryDesc* query, int flags) {
  if (query->operation == CMD_INSERT && !is_following && std::exchange(has_just_set_sequence, false)) align_sequences();
  (next_executor_hook != nullptr ? next_executor_hook : standard_ExecutorStart)(query, flags);
}

void align_at_commit(XactEvent event, void* /*argument*/) {
  has_just_set_sequence = false;
  const bool commits = event == XACT_EVENT_PRE_COMMIT || event == XACT_EVENT_PRE_PREPARE;
  if (std::exchange(has_set_sequence, false) && commits) align_sequences();
}

}  // namespace

void watch_statement(const pg::UtilityCall& utility) {
  const bool may_matter = !is_following && utility.context != PROCESS_UTILITY_SUBCOMMAND && !creating_extension &&
                          !XactReadOnly && !IsInParallelMode() && !IsBinaryUpgrade;
  Node* command = may_matter ? ddl_in(utility.command()) : nullptr;
  if (command == nullptr || !pg::entry([] { return has_any_row("writer"); })) return utility.proceed();
  pg::entry([&] { run_watched(utility, command); });
}

void watch_object(ObjectAccessType access, Oid catalog, Oid object, int column, void* /*argument*/) {
  if (access == OAT_FUNCTION_EXECUTE) {
    const bool is_setval = object == F_SETVAL_REGCLASS_INT8 || object == F_SETVAL_REGCLASS_INT8_BOOL;
    if (is_setval && !is_following) has_set_sequence = has_just_set_sequence = true;
  } else if (touched != nullptr && catalog == RelationRelationId && !creating_extension &&
             (access == OAT_POST_CREATE || access == OAT_POST_ALTER || access == OAT_DROP)) {
    note_relation(access, object, column);
  }
}

void install_sequence_hooks() {
  next_executor_hook = std::exchange(ExecutorStart_hook, align_before_insert);
  RegisterXactCallback(align_at_commit, nullptr);
}

}  // namespace streams::group
