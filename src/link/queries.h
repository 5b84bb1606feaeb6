// What links ask of this database.
#pragma once

#include "pg/datum.h"

namespace streams::link::queries {

bool may_use_server(Oid role, Oid server);
double network_timeout_seconds(Oid server);

// The name as it will be stored. Throws if it is malformed or taken.
std::string new_link_name(std::string_view typed_name);

struct Loan {
  // Creates the objects, and is empty if none is needed.
  std::string script;
  // All that the far end then has.
  std::vector<std::string> names;
};

// The objects of streams_catalog that a statement needs at a server that has only `lent`: see lending.sql.
Loan loan_for(const std::string& statement, const std::vector<std::string>& lent, int major_version);
// The statement as that server is to run it.
std::string lent_text(const std::string& statement);

}  // namespace streams::link::queries
