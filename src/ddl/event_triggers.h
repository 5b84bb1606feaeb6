// A statement that is logged after it has run must still precede what its event triggers write. The server has no hook
// between the two, but it has one around the calls of users' functions.
#pragma once

#include "pg/guard.h"

extern "C" {
#include "commands/event_trigger.h"
}

namespace streams::ddl {

// While it is the innermost, each event trigger is called through it, but for those that another's function sets off.
class EventTriggerWatch {
 public:
  // It must call `fire` once.
  using Wrapper = std::function<void(const EventTriggerData& event, const std::function<void()>& fire)>;

  explicit EventTriggerWatch(Wrapper wrapper);
  EventTriggerWatch(const EventTriggerWatch&) = delete;
  EventTriggerWatch& operator=(const EventTriggerWatch&) = delete;
  ~EventTriggerWatch();

 private:
  static bool is_watched(Oid function);
  static bool needs_call_hook(Oid function);
  static void on_call(FmgrHookEventType event, FmgrInfo* function, Datum* argument);
  static Datum call_trigger(FunctionCallInfo fcinfo);

  Wrapper wrapper_;
  EventTriggerWatch* outer_;
  // Of the trigger that is about to run, or running.
  PGFunction function_ = nullptr;
};

}  // namespace streams::ddl
