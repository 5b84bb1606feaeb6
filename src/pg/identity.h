// Running code as another role.
#pragma once

#include "pg/guard.h"

namespace streams::pg {

// Switches to a role with no way back by SET ROLE, and undoes the settings changed meanwhile. An exception leaves the
// scope without restoring anything, since the abort that must follow does it.
class RoleScope {
 public:
  // Restricted code also cannot leave anything behind in the connection, such as a temporary table.
  enum class Kind { Restricted, Unrestricted };

  explicit RoleScope(Oid role, Kind kind = Kind::Restricted) : settings_level_(NewGUCNestLevel()) {
    GetUserIdAndSecContext(&outer_role_, &outer_flags_);
    const int restriction = kind == Kind::Restricted ? SECURITY_RESTRICTED_OPERATION : 0;
    SetUserIdAndSecContext(role, outer_flags_ | SECURITY_LOCAL_USERID_CHANGE | restriction);
  }

  void leave() const {
    AtEOXact_GUC(false, settings_level_);
    SetUserIdAndSecContext(outer_role_, outer_flags_);
  }

 private:
  Oid outer_role_ = InvalidOid;
  int outer_flags_ = 0;
  int settings_level_;
};

template <typename Body>
void run_as(Oid role, Body&& body, RoleScope::Kind kind = RoleScope::Kind::Restricted) {
  const RoleScope scope(role, kind);
  body();
  scope.leave();
}

// For hot paths, where the body often runs nobody's code.
template <typename Body>
void run_as_if(bool is_needed, Oid role, Body&& body) {
  if (is_needed) return run_as(role, body);
  body();
}

// Changes a setting until the enclosing run_as ends.
inline void set_in_scope(const char* name, const char* value) {
  call([&] { set_config_option(name, value, PGC_SUSET, PGC_S_SESSION, GUC_ACTION_SAVE, true, 0, false); });
}

inline constexpr const char* kFixedSearchPath = "pg_catalog, pg_temp";

}  // namespace streams::pg
