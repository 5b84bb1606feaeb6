// Logging in to this very database, as a client would.
#pragma once

#include "link/options.h"

namespace streams::setup {

// By the link if there is one, and else with no password. Needs a transaction.
link::LinkOptions own_login(Oid role, Oid server);

// Empty if the login works, and leads here.
std::optional<Failure> login_failure(const link::LinkOptions& options);

}  // namespace streams::setup
