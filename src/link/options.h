// A database link is a foreign server of wrapper pg_streams. Its options, and its user mappings', are libpq's.
#pragma once

#include "pg/wait.h"

namespace streams::link {

struct LinkOptions {
  std::string link_name;
  std::vector<std::pair<std::string, std::string>> keywords;
  // Without this, a link could log in with the server's own operating system identity or files.
  bool must_use_password = true;
  // The parameter of the propagations that use the link.
  pg::Milliseconds network_timeout = std::chrono::seconds(30);
};

// The options with which the role connects. Needs a transaction.
LinkOptions options_of(Oid server, Oid role);

// LinkOptions::network_timeout, as it is now.
pg::Milliseconds network_timeout_of(Oid server);

// Whether the option goes in the user mapping rather than on the server.
bool is_personal_option(std::string_view name);

}  // namespace streams::link
