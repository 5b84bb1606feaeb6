#include "pg/server.h"

#include "table_code/owner_scope.h"

namespace streams::apply {
namespace {

using Postponing = DeferringOwnerScope::Postponing;

// Empty outside any scope.
std::optional<Postponing> current;
ProcessUtility_hook_type next_hook = nullptr;

void on_utility(PlannedStmt* statement, const char* text, bool is_read_only, ProcessUtilityContext context,
                ParamListInfo parameters, QueryEnvironment* environment, DestReceiver* receiver,
                QueryCompletion* completion) {
  const Node* command = statement->utilityStmt;
  if (current == Postponing::Refused && IsA(command, ConstraintsSetStmt) &&
      reinterpret_cast<const ConstraintsSetStmt*>(command)->deferred) {
    ereport(ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
            errmsg("a deferred trigger cannot defer constraints while changes are applied in a subtransaction"));
  }
  // The statements inside these two come here by themselves.
  const bool is_restricted = current && !IsA(command, DoStmt) && !IsA(command, CallStmt);
  Oid role = InvalidOid;
  int flags = 0;
  GetUserIdAndSecContext(&role, &flags);
  if (is_restricted) SetUserIdAndSecContext(role, flags | SECURITY_RESTRICTED_OPERATION);
  (next_hook != nullptr ? next_hook : standard_ProcessUtility)(statement, text, is_read_only, context, parameters,
                                                               environment, receiver, completion);
  // After an error, the abort does it.
  if (is_restricted) SetUserIdAndSecContext(role, flags);
}

}  // namespace

DeferringOwnerScope::DeferringOwnerScope(Oid owner, Postponing postponing)
    : role_(owner, pg::RoleScope::Kind::Unrestricted), outer_(std::exchange(current, postponing)) {
  static bool is_hooked = false;
  if (!std::exchange(is_hooked, true)) next_hook = std::exchange(ProcessUtility_hook, on_utility);
}

DeferringOwnerScope::~DeferringOwnerScope() { current = outer_; }

}  // namespace streams::apply
