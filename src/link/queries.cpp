#include "pg/server.h"

#include "link/queries.h"

#include "pg/catalog_access.h"

namespace streams::link::queries {

bool may_use_server(Oid role, Oid server) {
  return pg::query_value<bool>("SELECT pg_catalog.has_server_privilege($1, $2, 'USAGE')", role, server);
}

double network_timeout_seconds(Oid server) {
  return pg::query_value<double>("SELECT streams_catalog.network_timeout($1)", server);
}

std::string new_link_name(std::string_view typed_name) {
  return pg::with_catalog_rights(
      [&] { return pg::query_value<std::string>("SELECT streams_catalog.new_link_name($1)", typed_name); });
}

}  // namespace streams::link::queries
