#include "pg/server.h"

#include "table_code/owner_scope.h"

namespace streams::table_code {
namespace {

using Postponing = DeferringOwnerScope::Postponing;

// Empty outside any scope.
std::optional<Postponing> current;
}  // namespace

void restrict_owners_statement(const pg::UtilityCall& utility) {
  const Node* command = utility.command();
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
  utility.proceed();
  // After an error, the abort does it.
  if (is_restricted) SetUserIdAndSecContext(role, flags);
}

DeferringOwnerScope::DeferringOwnerScope(Oid owner, Postponing postponing)
    : role_(owner, pg::RoleScope::Kind::Unrestricted), outer_(std::exchange(current, postponing)) {}

DeferringOwnerScope::~DeferringOwnerScope() { current = outer_; }

}  // namespace streams::table_code
