#include "pg/server.h"

#include "ddl/event_triggers.h"

#include "pg/commands.h"

namespace streams::ddl {
namespace {

needs_fmgr_hook_type next_needs_hook = nullptr;
fmgr_hook_type next_call_hook = nullptr;
EventTriggerWatch* innermost_watch = nullptr;

}  // namespace

EventTriggerWatch::EventTriggerWatch(Wrapper wrapper)
    : wrapper_(std::move(wrapper)), outer_(std::exchange(innermost_watch, this)) {
  // A connection that runs no DDL never pays for the hooks.
  static bool has_hooks = false;
  if (std::exchange(has_hooks, true)) return;
  next_needs_hook = std::exchange(needs_fmgr_hook, needs_call_hook);
  next_call_hook = std::exchange(fmgr_hook, on_call);
}

EventTriggerWatch::~EventTriggerWatch() { innermost_watch = outer_; }

bool EventTriggerWatch::is_watched(Oid function) {
  return innermost_watch != nullptr && innermost_watch->function_ == nullptr &&
         get_func_rettype(function) == EVENT_TRIGGEROID;
}

bool EventTriggerWatch::needs_call_hook(Oid function) {
  return is_watched(function) || (next_needs_hook != nullptr && next_needs_hook(function));
}

// The hook is not given the trigger's event. So it replaces the function with call_trigger, which is.
void EventTriggerWatch::on_call(FmgrHookEventType event, FmgrInfo* function, Datum* argument) {
  if (next_call_hook != nullptr) next_call_hook(event, function, argument);
  if (event == FHET_START && is_watched(function->fn_oid)) {
    innermost_watch->function_ = std::exchange(function->fn_addr, call_trigger);
  }
}

Datum EventTriggerWatch::call_trigger(FunctionCallInfo fcinfo) {
  EventTriggerWatch& watch = *innermost_watch;
  fcinfo->flinfo->fn_addr = watch.function_;
  Datum result = 0;
  pg::entry([&] {
    const auto fire = [&] { result = pg::call([&] { return FunctionCallInvoke(fcinfo); }); };
    try {
      CALLED_AS_EVENT_TRIGGER(fcinfo) ? watch.wrapper_(*pg::as<EventTriggerData>(fcinfo->context), fire) : fire();
    } catch (...) {
      watch.function_ = nullptr;
      throw;
    }
    watch.function_ = nullptr;
  });
  return result;
}

}  // namespace streams::ddl
