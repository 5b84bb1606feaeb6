// Logging in over a link without blocking.
#pragma once

#include "link/options.h"

#include <sys/socket.h>

namespace streams::link {

using Handle = std::unique_ptr<PGconn, decltype(&PQfinish)>;

// Each address of each host gets `timeout`, or the link's connect_timeout if that is less.
Handle connect(LinkOptions options, const std::string& application_name, pg::Milliseconds timeout,
               PGVerbosity verbosity = PQERRORS_DEFAULT);

// The options for another connection to the very address that this one has reached.
LinkOptions options_for_same_address(LinkOptions options, const PGconn& connection);

// Empty for a Unix-domain socket.
std::string numeric_address(const sockaddr& address, socklen_t length);

bool is_to_this_host(const PGconn& connection);

Failure connection_failure(std::string_view link_name, std::string_view cause);
Failure silence_failure(std::string_view link_name, std::string_view awaited, pg::Milliseconds time);

}  // namespace streams::link
