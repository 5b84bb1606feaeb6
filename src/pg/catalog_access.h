// Reaching streams_catalog from a user's backend, whose role has no rights there.
#pragma once

#include "pg/identity.h"
#include "pg/query.h"

namespace streams::pg {

// Runs the body as a superuser, with a search_path that no user controls, and returns its result.
template <typename Body>
auto with_catalog_rights(Body&& body) {
  const RoleScope scope(BOOTSTRAP_SUPERUSERID);
  if (std::string_view(namespace_search_path) != kFixedSearchPath) set_in_scope("search_path", kFixedSearchPath);
  if constexpr (std::is_void_v<decltype(body())>) {
    body();
    scope.leave();
  } else {
    auto result = body();
    scope.leave();
    return result;
  }
}

// A table of streams_catalog; null if the extension is not installed. Call it inside pg::call.
Relation open_own_table(const char* name, LOCKMODE lock);

// For hooks, which also run where the extension is missing, is being dropped or is not yet updated.
bool has_own_table(const char* name);

}  // namespace streams::pg
