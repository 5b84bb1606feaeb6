#include "pg/server.h"

#include "cut_over/fence.h"

extern "C" {
#include "postmaster/autovacuum.h"
}

#include "pg/catalog_access.h"
#include "pg/commands.h"
#include "pg/discard.h"
#include "pg/function.h"
#include "pg/read_only.h"

namespace streams::cut_over {
namespace {

using pg::as;

// The gate is a lock on a relation, since only those are taken without a visit to shared memory. None has this OID.
constexpr Oid kGate = 1;

struct KnownFence {
  bool is_current = false;
  // Invalid in a database without the extension.
  Oid table = InvalidOid;
  // Set while the fence is up.
  std::optional<std::string> hint;
} known_fence;

bool session_passes_fence = false;
ExecutorStart_hook_type next_start_hook = nullptr;
ExecutorRun_hook_type next_run_hook = nullptr;

void forget_fence(Datum /*argument*/, Oid changed) {
  if (changed == known_fence.table || !OidIsValid(changed) || !OidIsValid(known_fence.table))
    known_fence.is_current = false;
}

// It takes no snapshot of the transaction's, which would fix that too early.
const char* read_fence() {
  known_fence.table = InvalidOid;
  Relation table = pg::open_own_table("fence", AccessShareLock);
  if (table == nullptr) return nullptr;
  known_fence.table = RelationGetRelid(table);
  InvalidateCatalogSnapshot();
  SysScanDesc scan = systable_beginscan(table, InvalidOid, false, nullptr, 0, nullptr);
  const char* hint = nullptr;
  if (HeapTuple row = systable_getnext(scan)) {
    bool is_null = false;
    hint = TextDatumGetCString(heap_getattr(row, 1, RelationGetDescr(table), &is_null));
  }
  systable_endscan(scan);
  table_close(table, AccessShareLock);
  return hint;
}

const KnownFence& fence() {
  while (!known_fence.is_current) {
    // An invalidation that arrives meanwhile clears this again.
    known_fence.is_current = true;
    try {
      const char* hint = pg::call(read_fence);
      known_fence.hint = hint != nullptr ? std::optional(hint) : std::nullopt;
    } catch (...) {
      known_fence.is_current = false;
      throw;
    }
  }
  return known_fence;
}

bool is_application() {
  const bool is_our_worker =
      MyBgworkerEntry != nullptr && std::string_view(MyBgworkerEntry->bgw_library_name) == "pg_streams";
  return !is_our_worker && !pg::OwnWrites::is_open() && !session_passes_fence && MyBackendType != B_AUTOVAC_WORKER &&
         OidIsValid(MyDatabaseId) && IsNormalProcessingMode() && !IsInParallelMode() && !IsBinaryUpgrade &&
         !proc_exit_inprogress && !HistoricSnapshotActive() && !RecoveryInProgress();
}

void check_may_write() {
  if (!OidIsValid(fence().table)) return;
  pg::call([] { LockRelationOid(kGate, RowShareLock); });
  if (!fence().hint) return pg::lift_read_only();
  throw Failure(sqlstate::kReadOnly, "this database is fenced by a cut-over, and takes no writes", *fence().hint);
}

// A query can write through a function such as nextval, which the server refuses in a read-only transaction.
void restrict_query() {
  pg::call([] { AcceptInvalidationMessages(); });
  fence().hint ? pg::impose_read_only() : pg::lift_read_only();
}

void on_executor_start(QueryDesc* query, int flags) {
  if (is_application() && (flags & EXEC_FLAG_EXPLAIN_ONLY) == 0) {
    const bool writes = query->operation != CMD_SELECT || query->plannedstmt->hasModifyingCTE ||
                        query->dest->mydest == DestIntoRel ||
                        std::ranges::any_of(pg::items<PlanRowMark>(query->plannedstmt->rowMarks),
                                            [](const PlanRowMark* mark) { return mark->strength != LCS_NONE; });
    pg::entry(writes ? check_may_write : restrict_query);
  }
  (next_start_hook != nullptr ? next_start_hook : standard_ExecutorStart)(query, flags);
}

void add_hint(void* /*argument*/) {
  if (geterrcode() == ERRCODE_READ_ONLY_SQL_TRANSACTION && known_fence.hint) errhint("%s", known_fence.hint->c_str());
}

// The hook's parameters differ between versions.
template <typename... Arguments>
void on_executor_run(Arguments... arguments) {
  ErrorContextCallback callback{error_context_stack, add_hint, nullptr};
  if (known_fence.hint) error_context_stack = &callback;
  (next_run_hook != nullptr ? next_run_hook : standard_ExecutorRun)(arguments...);
  error_context_stack = callback.previous;
}

// For what passes no other hook, such as the writes to large objects.
void check_commit(XactEvent event, void* /*argument*/) {
  if ((event == XACT_EVENT_PRE_COMMIT || event == XACT_EVENT_PRE_PREPARE) &&
      TransactionIdIsValid(GetTopTransactionIdIfAny()) && is_application() &&
      !pg::OwnWrites::are_all_of_transaction()) {
    pg::entry(check_may_write);
  }
}

// Maintenance, links, other databases, and the extension itself.
bool is_housekeeping(Node* command) {
  constexpr std::array kKinds{T_VacuumStmt,
                              T_ReindexStmt,
                              T_ClusterStmt,
                              T_DiscardStmt,
                              T_AlterSystemStmt,
                              T_CreatedbStmt,
                              T_DropdbStmt,
                              T_AlterForeignServerStmt,
                              T_CreateUserMappingStmt,
                              T_AlterUserMappingStmt,
                              T_DropUserMappingStmt};
  if (IsA(command, AlterExtensionStmt))
    return std::string_view(as<AlterExtensionStmt>(command)->extname) == "pg_streams";
  if (!IsA(command, DropStmt)) return std::ranges::count(kKinds, nodeTag(command)) > 0;
  const DropStmt& drop = *as<DropStmt>(command);
  return drop.removeType == OBJECT_EXTENSION && list_length(drop.objects) == 1 &&
         std::string_view(strVal(linitial(drop.objects))) == "pg_streams";
}

// The executor's hook judges the query inside the first three.
bool writes(Node* command) {
  return !IsA(command, PrepareStmt) && !IsA(command, ExecuteStmt) && !IsA(command, ExplainStmt) &&
         GetCommandLogLevel(command) <= LOGSTMT_MOD;
}

LockRelId gate() { return {kGate, MyDatabaseId}; }

}  // namespace

void install_fence() {
  next_start_hook = std::exchange(ExecutorStart_hook, on_executor_start);
  next_run_hook = ExecutorRun_hook;
  ExecutorRun_hook = on_executor_run;
  CacheRegisterRelcacheCallback(forget_fence, 0);
  RegisterXactCallback(check_commit, nullptr);
}

void fence_utility(const pg::UtilityCall& utility) {
  Node* command = utility.command();
  // The next transaction of a chain would take the state for its user's choice.
  if (IsA(command, TransactionStmt) && as<TransactionStmt>(command)->chain) pg::lift_read_only();
  if (IsA(command, TransactionStmt) || !is_application()) return utility.proceed();
  if (is_housekeeping(command)) {
    return pg::entry([&] {
      const pg::OwnWrites own;
      pg::call([&] {
        utility.proceed();
        CommandCounterIncrement();
      });
    });
  }
  if (writes(command)) pg::entry(check_may_write);
  // Simple expressions in their code pass no hook.
  if (IsA(command, DoStmt) || IsA(command, CallStmt)) pg::entry(restrict_query);
  utility.proceed();
}

void close_gate() {
  LockRelId id = gate();
  pg::call([&] { LockRelationIdForSession(&id, ExclusiveLock); });
}

void open_gate() {
  LockRelId id = gate();
  pg::call([&] { UnlockRelationIdForSession(&id, ExclusiveLock); });
}

STREAMS_FUNCTION(await_writers) {
  pg::call([] { LockRelationOid(kGate, ExclusiveLock); });
  return pg::kVoid;
}

STREAMS_FUNCTION(announce_fence) {
  pg::call([&] { CacheInvalidateRelcache(as<TriggerData>(fcinfo->context)->tg_relation); });
  return PointerGetDatum(nullptr);
}

STREAMS_FUNCTION(pass_fence) {
  session_passes_fence = true;
  pg::at_discard_all([] { session_passes_fence = false; });
  return pg::kVoid;
}

}  // namespace streams::cut_over
