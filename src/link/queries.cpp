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

Loan loan_for(const std::string& statement, const std::vector<std::string>& lent, int major_version) {
  return pg::query<&Loan::script, &Loan::names>("SELECT * FROM streams_catalog.loan_for($1, $2, 'pg_temp', $3)",
                                                statement, lent, major_version)
      .at(0);
}

std::string lent_text(const std::string& statement) {
  return pg::query_value<std::string>("SELECT streams_catalog.lent_text($1, 'pg_temp')", statement);
}

}  // namespace streams::link::queries
