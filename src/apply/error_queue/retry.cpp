// Applying a transaction of the error queue in a user's backend, as its apply would have.
//
// The SQL that calls this has locked the error's row and checked the caller's rights, and removes the error afterwards.
// Any failure is raised, so the abort that follows undoes the changes, the role and the settings.
#include "pg/server.h"

#include "table_code/code_settings.h"
#include "apply/error_queue/error_reader.h"
#include "apply/error_queue/numbered_applier.h"
#include "lcr/from_sql.h"
#include "pg/function.h"
#include "pg/identity.h"
#include "pg/names.h"
#include "pg/query.h"
#include "pg/settings.h"
#include "apply/remote/queries.h"
#include "apply/error_queue/retry.h"

namespace streams::apply {
namespace {

using Message = ErrorReader::Message;
using Names = std::span<const format::TableName>;

// Cleans up the backend's state that an abort would not: cached table plans and the client encoding.
class BackendScope {
 public:
  BackendScope() {
    const bool is_in_worker =
        MyBgworkerEntry != nullptr && std::string_view(MyBgworkerEntry->bgw_type).starts_with("pg_streams");
    if (is_open_ || is_in_worker) {
      throw Failure(sqlstate::kNotReady, "an error cannot be executed while a change is being applied",
                    "Call it from a session of your own, not from a handler, a trigger or a user procedure.");
    }
    is_open_ = true;
  }
  BackendScope(const BackendScope&) = delete;
  BackendScope& operator=(const BackendScope&) = delete;
  ~BackendScope() {
    TablePlans::forget();
    SetClientEncoding(client_encoding_);
    is_open_ = false;
  }

 private:
  static inline bool is_open_ = false;
  int client_encoding_ = pg_get_client_encoding();
};

class Retry {
 public:
  Retry(ErrorReader& reader, const ApplyContext& context, Oid procedure)
      : reader_(reader),
        context_(context),
        procedure_(procedure),
        admission_(context.id, reader.lane()),
        applier_(admission_, context, reader.transaction()) {}

  // For a transaction whose earlier execution has committed at a link's far end, but not here.
  void skip_writes() { admission_.set_written_scn(reader_.transaction().commit_scn); }
  void run();

  // The message that was being worked on.
  std::int64_t message_number() const { return preparing_.value_or(applier_.message_number()); }

 private:
  void take(const Message& message);
  Names names_of(const format::Table& table, const format::Table& source, Names source_names);
  std::unique_ptr<lcr::OwnedChange> call_user_procedure(const Message& message);

  ErrorReader& reader_;
  const ApplyContext& context_;
  Oid procedure_;
  Admission admission_;
  lcr::SqlReader sql_reader_;
  std::unordered_map<std::uint32_t, std::vector<format::TableName>> own_names_;
  NumberedApplier applier_;
  std::optional<std::int64_t> preparing_;
};

void Retry::run() {
  for (std::int64_t next = 1; next <= reader_.message_count();) {
    const auto after = reader_.read_segment(next, [&](std::span<const Message> messages) {
      refresh_snapshot();
      for (const Message& message : messages) take(message);
      preparing_.reset();
      applier_.flush();
    });
    if (!after) throw damaged_batch("a part of the queued transaction is missing");
    next = *after;
  }
  preparing_.reset();
  applier_.finish();
}

// The instantiation SCNs count as they are now: a table that has been copied again has these changes already.
void Retry::take(const Message& message) {
  preparing_ = message.number;
  const Names source_names = admission_.names_for_retry(*message.source, reader_.transaction().commit_scn);
  if (source_names.empty()) return;
  const auto rewritten = OidIsValid(procedure_) ? call_user_procedure(message) : nullptr;
  if (OidIsValid(procedure_) && !rewritten) return;
  format::Change* change = rewritten ? &rewritten->change : message.change;
  const Names names = names_of(*change->table, *message.source, source_names);
  preparing_.reset();
  applier_.apply(message.number, {change, names});
}

// A table that has been renamed goes by its new names, topmost first.
Names Retry::names_of(const format::Table& table, const format::Table& source, Names source_names) {
  const auto [entry, is_new] = own_names_.try_emplace(table.id());
  if (is_new) {
    const std::vector<format::TableName> lineage = pg::local_lineage(table);
    entry->second.assign(lineage.rbegin(), lineage.rend());
    if (lineage == pg::local_lineage(source)) entry->second.assign(source_names.begin(), source_names.end());
  }
  return entry->second;
}

std::unique_ptr<lcr::OwnedChange> Retry::call_user_procedure(const Message& message) {
  const Datum lcr = lcr::to_sql(*message.change, reader_.origin());
  std::optional<Datum> result;
  refresh_snapshot();
  pg::run_as(context_.user, [&] {
    const Oid schema = pg::call([&] { return get_func_namespace(procedure_); });
    table_code::use_code_settings({context_.user, schema}, pg::SettingEffect::Nothing);
    pg::call([&] {
      FmgrInfo function;
      fmgr_info(procedure_, &function);
      auto* call = static_cast<FunctionCallInfo>(palloc0(SizeForFunctionCallInfo(2)));
      InitFunctionCallInfoData(*call, &function, 2, InvalidOid, nullptr, nullptr);
      call->args[0].value = lcr;
      call->args[1].value = Int32GetDatum(static_cast<std::int32_t>(message.number));
      const Datum returned = FunctionCallInvoke(call);
      if (!call->isnull) result = returned;
    });
  });
  return result ? sql_reader_.read(*result, message.change) : nullptr;
}

}  // namespace

void run_retry(std::int64_t error_id, Oid user, Oid procedure) {
  ErrorReader reader(error_id);
  ApplyContext context(reader.apply_id());
  context.user = user;
  Retry retry(reader, context, procedure);
  if (context.far_end && !remote::queries::take_receipt_for_error(context.id, error_id)) retry.skip_writes();
  try {
    retry.run();
  } catch (Failure& failure) {
    failure.activity = cat("transaction ", error_id, " of the error queue failed at message ", retry.message_number(),
                           failure.activity.empty() ? "" : ": ", failure.activity);
    throw;
  }
}

STREAMS_FUNCTION(retry_error) {
  const BackendScope backend;
  pg::run_as(
      GetUserId(),
      [&] {
        pg::pin_values_in_scope();
        pg::set_in_scope("session_replication_role", "replica");
        // The applier replaces the active snapshot as it goes, so that must not be the caller's.
        pg::call([] { PushActiveSnapshot(GetTransactionSnapshot()); });
        run_retry(PG_GETARG_INT64(0), PG_GETARG_OID(1), PG_GETARG_OID(2));
        pg::call([] { PopActiveSnapshot(); });
      },
      pg::RoleScope::Kind::Unrestricted);
  return pg::kVoid;
}

STREAMS_FUNCTION(has_pending_triggers) { return BoolGetDatum(AfterTriggerPendingOnRel(PG_GETARG_OID(0))); }

}  // namespace streams::apply
