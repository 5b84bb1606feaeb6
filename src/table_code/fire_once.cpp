// The server has no hook for whether a trigger fires, but has one around calls of users' functions. Through that, each
// call of a trigger function under apply passes call_unless_skipped, whichever statement, partition or event led to it.
#include "pg/server.h"

#include "table_code/fire_once.h"

#include "tag/session_tag.h"
#include "pg/catalog_access.h"
#include "pg/triggers.h"

extern "C" {
#include "commands/event_trigger.h"
}

namespace streams::table_code {
namespace {

needs_fmgr_hook_type next_needs_hook = nullptr;
fmgr_hook_type next_call_hook = nullptr;
// What the server would have called, by function.
std::unordered_map<Oid, PGFunction> real_functions;
int calls_under_way = 0;

// A tagged connection in replica mode repairs rows as an apply would write them. comparison.converge uses one.
bool is_applying() {
  return SessionReplicationRole == SESSION_REPLICATION_ROLE_REPLICA &&
         (ApplyScope::current() != nullptr || tag::is_set());
}

// `sql` must be a literal. Its first parameter is the source.
template <typename... Arguments>
bool ask_catalog(const char* sql, const Arguments&... arguments) {
  const ApplyScope* scope = ApplyScope::current();
  const std::string source = scope != nullptr ? scope->source_database : "";
  bool answer = false;
  if (has_properties()) pg::with_catalog_rights([&] { answer = pg::query_value<bool>(sql, source, arguments...); });
  return answer;
}

// The function is not told which event trigger calls it, so all that could must fire once.
bool is_skipped(const EventTriggerData& event, Oid function) {
  return is_applying() &&
         ask_catalog(R"(SELECT bool_and(evtenabled = 'A' AND streams_catalog.fires_once(0, evtname, nullif($1, '')))
                        FROM pg_event_trigger
                        WHERE evtfoid = $2 AND evtevent = $3 AND evtenabled IN ('A', 'R')
                          AND (evttags IS NULL OR $4 = ANY (evttags)))",
                     function, event.event, GetCommandTagName(event.tag));
}

bool is_call_skipped(FunctionCallInfo fcinfo) {
  if (CALLED_AS_TRIGGER(fcinfo)) {
    return table_code::is_skipped(*reinterpret_cast<TriggerData*>(fcinfo->context)->tg_trigger);
  }
  return CALLED_AS_EVENT_TRIGGER(fcinfo) &&
         is_skipped(*reinterpret_cast<EventTriggerData*>(fcinfo->context), fcinfo->flinfo->fn_oid);
}

Datum call_unless_skipped(FunctionCallInfo fcinfo) {
  if (!pg::entry([&] { return is_call_skipped(fcinfo); })) return real_functions[fcinfo->flinfo->fn_oid](fcinfo);
  if (!CALLED_AS_TRIGGER(fcinfo)) return 0;
  // A BEFORE ROW trigger returns the row to go on with.
  const auto& data = *reinterpret_cast<TriggerData*>(fcinfo->context);
  if (!TRIGGER_FIRED_BEFORE(data.tg_event) || !TRIGGER_FIRED_FOR_ROW(data.tg_event)) return 0;
  return PointerGetDatum(TRIGGER_FIRED_BY_UPDATE(data.tg_event) ? data.tg_newtuple : data.tg_trigtuple);
}

bool is_watched(Oid function) {
  if (ApplyScope::current() == nullptr && !is_applying()) return false;
  const Oid result = get_func_rettype(function);
  return result == TRIGGEROID || result == EVENT_TRIGGEROID;
}

bool needs_call_hook(Oid function) {
  return is_watched(function) || (next_needs_hook != nullptr && next_needs_hook(function));
}

void on_call(FmgrHookEventType event, FmgrInfo* function, Datum* argument) {
  if (next_call_hook != nullptr) next_call_hook(event, function, argument);
  if (event == FHET_START && function->fn_addr != call_unless_skipped && is_watched(function->fn_oid)) {
    pg::entry([&] { real_functions[function->fn_oid] = function->fn_addr; });
    function->fn_addr = call_unless_skipped;
  }
  if (function->fn_addr == call_unless_skipped) calls_under_way += event == FHET_START ? 1 : -1;
}

}  // namespace

bool is_skipped(const Trigger& trigger) {
  if (trigger.tgenabled != TRIGGER_FIRES_ALWAYS || !is_applying()) return false;
  // An applied change brings its stamp.
  if (std::string_view(trigger.tgname).starts_with("~streams_")) return true;
  ApplyScope* scope = ApplyScope::current();
  if (scope != nullptr && scope->answers.contains(trigger.tgoid)) return scope->answers[trigger.tgoid];
  const bool fires_once = ask_catalog(
      "SELECT streams_catalog.fires_once(tgrelid, tgname, nullif($1, '')) FROM streams_catalog.root_trigger($2)",
      trigger.tgoid);
  if (scope != nullptr) scope->answers[trigger.tgoid] = fires_once;
  return fires_once;
}

bool has_properties() { return pg::has_own_table("trigger_property"); }

bool has_firing_trigger(Relation table, TriggerLevel level) {
  const bool is_replica = SessionReplicationRole == SESSION_REPLICATION_ROLE_REPLICA;
  const char in_this_role = is_replica ? TRIGGER_FIRES_ON_REPLICA : TRIGGER_FIRES_ON_ORIGIN;
  return std::ranges::any_of(pg::triggers_in(table->trigdesc), [&](const Trigger& trigger) {
    if (trigger.tgenabled != TRIGGER_FIRES_ALWAYS && trigger.tgenabled != in_this_role) return false;
    if (level == TriggerLevel::Row) return TRIGGER_FOR_ROW(trigger.tgtype) != 0 && !is_skipped(trigger);
    // The server evaluates a TRUNCATE trigger's WHEN clause even if its function is then skipped.
    return TRIGGER_FOR_TRUNCATE(trigger.tgtype) != 0 && (trigger.tgqual != nullptr || !is_skipped(trigger));
  });
}

bool is_firing() { return calls_under_way > 0; }

void install_firing_hooks() {
  next_needs_hook = std::exchange(needs_fmgr_hook, needs_call_hook);
  next_call_hook = std::exchange(fmgr_hook, on_call);
}

}  // namespace streams::table_code
