// streams.execute_lcr: applying one LCR for a user, or for a handler.
#include "pg/server.h"

#include "apply/handlers/handler_call.h"
#include "apply/table/open_tables.h"
#include "apply/table/single_change.h"
#include "apply/mapping/table_plan.h"
#include "runtime/version.h"
#include "ddl/execution.h"
#include "ddl/replay_scope.h"
#include "lcr/from_sql.h"
#include "pg/function.h"
#include "pg/identity.h"
#include "pg/names.h"
#include "pg/settings.h"

namespace streams::apply {
namespace {

constexpr std::size_t kMaxKnownShapes = 1000;

// LCRs of one table with the same columns share a plan.
std::unique_ptr<lcr::OwnedChange> read_lcr(Datum lcr, const format::Change* original) {
  static lcr::SqlReader reader;
  static std::unordered_set<std::uint32_t> shapes;
  if (shapes.size() >= kMaxKnownShapes) {
    reader = {};
    shapes.clear();
    TablePlans::forget();
  }
  auto owned = reader.read(lcr, original);
  shapes.insert(owned->table->id());
  return owned;
}

void execute_ddl(const format::Change& change) {
  const ddl::Statement statement(change);
  ddl::execute({&statement, 1}, GetUserId());
}

void execute_for_user(Datum lcr, bool resolves_conflicts) {
  runtime::check_version();
  const auto owned = read_lcr(lcr, nullptr);
  const format::Command command = owned->change.command;
  if (command == format::Command::Ddl) return execute_ddl(owned->change);
  if ((command == format::Command::Update || command == format::Command::Delete) &&
      std::ranges::none_of(owned->table->columns, &format::Column::is_key)) {
    throw Failure(sqlstate::kInvalidParameter, "invalid LCR: it has no old_values that could find its row",
                  "Give at least the row's key.");
  }
  WritePolicy policy;
  policy.user = GetUserId();
  policy.resolves_conflicts = resolves_conflicts;
  policy.is_from_stream = false;
  DeferredWork deferred;
  apply_single_change(owned->change, owned->table->lineage, {}, policy, deferred);
  OpenTables tables(deferred);
  tables.end_source_transaction();
  tables.close();
}

void execute_for_handler(Datum lcr, bool resolves_conflicts, HandlerCall& call) {
  const auto owned = read_lcr(lcr, call.change);
  if (owned->change.command == format::Command::Ddl) {
    const ddl::ReplayScope replay;
    return execute_ddl(owned->change);
  }
  std::span<const format::TableName> names = owned->table->lineage;
  if (call.change != nullptr && owned->table->lineage == pg::local_lineage(*call.change->table)) names = call.names;
  WritePolicy policy = call.context.policy();
  policy.user = GetUserId();
  policy.resolves_conflicts = resolves_conflicts;
  policy.is_from_stream = false;
  try {
    apply_single_change(owned->change, names, call.transaction, policy, call.deferred);
  } catch (const Failure& failure) {
    call.known_failure = failure;
    throw;
  }
}

}  // namespace

// It runs restricted, so that it can neither queue a deferred trigger, which would fire with the caller's rights, nor
// fire one of the caller's with a table owner's.
STREAMS_FUNCTION(execute_lcr) {
  if (PG_ARGISNULL(0) || PG_ARGISNULL(1)) throw Failure("22004", "execute_lcr takes no NULL argument");
  pg::call([] { PreventCommandIfReadOnly("execute_lcr()"); });
  const Datum lcr = pg::call([&] { return PointerGetDatum(PG_GETARG_HEAPTUPLEHEADER(0)); });
  pg::run_as(GetUserId(), [&] {
    pg::pin_values_in_scope();
    HandlerCall* call = HandlerCall::current();
    call != nullptr ? execute_for_handler(lcr, PG_GETARG_BOOL(1), *call) : execute_for_user(lcr, PG_GETARG_BOOL(1));
  });
  return pg::kVoid;
}

}  // namespace streams::apply
