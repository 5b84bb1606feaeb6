#include "pg/server.h"

#include "pg/hooks.h"

namespace streams::pg {
namespace {

std::span<const UtilityStep> installed_utility_steps;
std::span<const object_access_hook_type> installed_access_steps;
ProcessUtility_hook_type next_utility_hook = nullptr;
object_access_hook_type next_access_hook = nullptr;

void dispatch_utility(PlannedStmt* statement, const char* text, bool is_read_only, ProcessUtilityContext context,
                      ParamListInfo parameters, QueryEnvironment* environment, DestReceiver* receiver,
                      QueryCompletion* completion) {
  UtilityCall{statement, text, is_read_only, context, parameters, environment, receiver, completion, 0}.proceed();
}

void dispatch_access(ObjectAccessType access, Oid catalog, Oid object, int column, void* argument) {
  if (next_access_hook != nullptr) next_access_hook(access, catalog, object, column, argument);
  for (const object_access_hook_type step : installed_access_steps) step(access, catalog, object, column, argument);
}

}  // namespace

void UtilityCall::proceed() const {
  if (next_step < installed_utility_steps.size()) {
    UtilityCall rest = *this;
    ++rest.next_step;
    return installed_utility_steps[next_step](rest);
  }
  (next_utility_hook != nullptr ? next_utility_hook : standard_ProcessUtility)(
      statement, text, is_read_only, context, parameters, environment, receiver, completion);
}

void install_hooks(std::span<const UtilityStep> utility_steps, std::span<const object_access_hook_type> access_steps) {
  installed_utility_steps = utility_steps;
  installed_access_steps = access_steps;
  next_utility_hook = std::exchange(ProcessUtility_hook, dispatch_utility);
  next_access_hook = std::exchange(object_access_hook, dispatch_access);
}

}  // namespace streams::pg
