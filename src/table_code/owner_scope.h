#pragma once

#include "pg/identity.h"
#include "pg/hooks.h"

namespace streams::table_code {

// Runs a table's triggers as its owner where they must be able to queue deferred ones, which the server forbids in a
// restricted operation. Their utility statements are restricted all the same: a holdable cursor or a temporary table
// would outlast the switch of role, and run the owner's code as whoever commits or comes next.
class DeferringOwnerScope {
 public:
  // Whether SET CONSTRAINTS may put triggers off. If nobody is going to fire them as the owner, it must not.
  enum class Postponing { Allowed, Refused };

  explicit DeferringOwnerScope(Oid owner, Postponing postponing = Postponing::Allowed);
  DeferringOwnerScope(const DeferringOwnerScope&) = delete;
  DeferringOwnerScope& operator=(const DeferringOwnerScope&) = delete;
  ~DeferringOwnerScope();

  // As RoleScope::leave().
  void leave() const { role_.leave(); }

 private:
  pg::RoleScope role_;
  std::optional<Postponing> outer_;
};

// The utility step that restricts statements inside such a scope.
void restrict_owners_statement(const pg::UtilityCall& utility);

}  // namespace streams::table_code
