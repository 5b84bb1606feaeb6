#include "pg/server.h"

#include "tag/session_tag.h"

#include "runtime/version.h"
#include "pg/discard.h"
#include "pg/function.h"
#include "pg/catalog_access.h"

namespace streams::tag {
namespace {

std::string session_tag;

struct TransactionState {
  bool has_begun_writing = false;
  // What the newest row says; unknown once that may have been rolled back.
  std::optional<std::string> logged_tag = "";
  bool has_logged = false;
} transaction;

ExecutorStart_hook_type next_executor_hook = nullptr;

// A connection that has an origin of its own keeps it, and the rows alone tell what is tagged.
void mark_records(bool is_tagged) {
  if (replorigin_session_origin != InvalidRepOriginId && replorigin_session_origin != kTaggedOrigin) return;
  replorigin_session_origin = is_tagged ? kTaggedOrigin : InvalidRepOriginId;
}

void log_tag() {
  const pg::Argument value(pg::Bytes{session_tag});
  pg::call([&] {
    Relation table = pg::open_own_table("tag", RowExclusiveLock);
    if (table == nullptr) return;
    Datum datum = value.value;
    bool is_null = false;
    HeapTuple row = heap_form_tuple(RelationGetDescr(table), &datum, &is_null);
    simple_heap_insert(table, row);
    CommandCounterIncrement();
    simple_heap_delete(table, &row->t_self);
    heap_freetuple(row);
    table_close(table, NoLock);
  });
}

void on_executor_start(QueryDesc* query, int flags) {
  const bool writes =
      query->operation != CMD_SELECT || query->plannedstmt->hasModifyingCTE || query->dest->mydest == DestIntoRel;
  if (writes && (flags & EXEC_FLAG_EXPLAIN_ONLY) == 0) pg::entry(before_write);
  (next_executor_hook != nullptr ? next_executor_hook : standard_ExecutorStart)(query, flags);
}

// A marked commit record would hide the transaction's untagged changes too.
void on_transaction_event(XactEvent /*event*/, void* /*argument*/) {
  if (!transaction.has_begun_writing) return;
  mark_records(false);
  transaction = {};
}

void on_subtransaction_event(SubXactEvent event, SubTransactionId, SubTransactionId, void* /*argument*/) {
  if (event == SUBXACT_EVENT_ABORT_SUB && transaction.has_logged) transaction.logged_tag.reset();
}

}  // namespace

void before_write() {
  transaction.has_begun_writing = true;
  if (transaction.logged_tag != session_tag && XLogLogicalInfoActive() && !XactReadOnly && !IsInParallelMode()) {
    // A capture that passes over tagged changes may come to want them before this transaction ends.
    mark_records(false);
    try {
      log_tag();
    } catch (const Failure&) {
      mark_records(!session_tag.empty());
      throw;
    }
    transaction.logged_tag = session_tag;
    transaction.has_logged = true;
  }
  mark_records(!session_tag.empty());
}

Scope::Scope(std::string tag) : outer_(std::exchange(session_tag, std::move(tag))) {}

Scope::~Scope() {
  session_tag = std::move(outer_);
  if (transaction.has_begun_writing) mark_records(!session_tag.empty());
}

bool is_set() { return !session_tag.empty(); }

void tag_utility_writes(const pg::UtilityCall& utility) {
  const Node* command = utility.command();
  if (IsA(command, TruncateStmt) || (IsA(command, CopyStmt) && reinterpret_cast<const CopyStmt*>(command)->is_from)) {
    pg::entry(before_write);
  }
  utility.proceed();
}

void install_executor_hook() {
  next_executor_hook = std::exchange(ExecutorStart_hook, on_executor_start);

  RegisterXactCallback(on_transaction_event, nullptr);
  RegisterSubXactCallback(on_subtransaction_event, nullptr);
}

STREAMS_FUNCTION(set_tag) {
  runtime::check_version();
  const std::string_view tag = PG_ARGISNULL(0) ? "" : pg::text_argument(fcinfo, 0);
  if (tag.size() > kMaxTagBytes) {
    throw Failure(sqlstate::kInvalidParameter, cat("a tag of ", tag.size(), " bytes is too long"),
                  cat("A tag has at most ", kMaxTagBytes, " bytes."));
  }
  session_tag = tag;
  pg::at_discard_all([] { session_tag.clear(); });
  // The caller may be in the middle of a statement that writes.
  if (transaction.has_begun_writing) before_write();
  return pg::kVoid;
}

STREAMS_FUNCTION(get_tag) {
  if (session_tag.empty()) PG_RETURN_NULL();
  return pg::result(fcinfo, pg::Bytes{session_tag});
}

}  // namespace streams::tag
