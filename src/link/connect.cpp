// Without blocking, libpq ignores connect_timeout, and so never gets past an address that is silent. So the time is
// kept here, and libpq is then started again on the addresses that are left.
#include "pg/server.h"

#include "link/connect.h"

#include <netdb.h>

namespace streams::link {
namespace {

struct Address {
  bool is_same_socket(const Address& other) const {
    return port == other.port && numeric == other.numeric && (!numeric.empty() || host == other.host);
  }

  std::string host;
  // Empty for a Unix-domain socket.
  std::string numeric;
  std::string port;
};

std::string or_default_port(const std::string& port) { return port.empty() ? DEF_PGPORT_STR : port; }

Address current_address(const PGconn& connection) {
  return {PQhost(&connection), PQhostaddr(&connection), or_default_port(PQport(&connection))};
}

// The items of an option as libpq has it, which may be from a service file.
std::vector<std::string> listed(PGconn& connection, std::string_view keyword) {
  const std::unique_ptr<PQconninfoOption, decltype(&PQconninfoFree)> options(PQconninfo(&connection), PQconninfoFree);
  if (!options) throw std::bad_alloc();
  std::vector<std::string> items(1);
  for (const PQconninfoOption* option = options.get(); option->keyword != nullptr; ++option) {
    if (option->keyword != keyword || option->val == nullptr) continue;
    for (const char letter : std::string_view(option->val)) {
      if (letter == ',') {
        items.emplace_back();
      } else {
        items.back() += letter;
      }
    }
  }
  return items;
}

std::vector<std::string> resolve(const std::string& name) {
  addrinfo wanted{};
  wanted.ai_socktype = SOCK_STREAM;
  addrinfo* first = nullptr;
  if (getaddrinfo(name.c_str(), nullptr, &wanted, &first) != 0) return {};
  const std::unique_ptr<addrinfo, decltype(&freeaddrinfo)> found(first, freeaddrinfo);
  std::vector<std::string> addresses;
  for (const addrinfo* each = first; each != nullptr; each = each->ai_next) {
    addresses.push_back(numeric_address(*each->ai_addr, each->ai_addrlen));
  }
  return addresses;
}

std::vector<Address> all_addresses(PGconn& connection) {
  std::vector<std::string> hosts = listed(connection, "host");
  std::vector<std::string> given = listed(connection, "hostaddr");
  const std::vector<std::string> ports = listed(connection, "port");
  hosts.resize(std::max(hosts.size(), given.size()));
  given.resize(hosts.size());
  std::vector<Address> addresses;
  for (std::size_t i = 0; i < hosts.size(); ++i) {
    const std::string port = or_default_port(ports[std::min(i, ports.size() - 1)]);
    const std::string& name = given[i].empty() ? hosts[i] : given[i];
    const bool is_local = name.empty() || name.front() == '/' || name.front() == '@';
    for (const std::string& numeric : is_local ? std::vector<std::string>(1) : resolve(name)) {
      addresses.push_back({hosts[i], numeric, port});
    }
  }
  return addresses;
}

void set_addresses(LinkOptions& options, const std::vector<Address>& addresses) {
  for (const auto& [keyword, member] :
       {std::pair{"host", &Address::host}, {"hostaddr", &Address::numeric}, {"port", &Address::port}}) {
    std::erase_if(options.keywords, [name = keyword](const auto& option) { return option.first == name; });
    std::string list;
    for (const Address& address : addresses) list += cat(",", address.*member);
    options.keywords.emplace_back(keyword, list.substr(1));
  }
}

pg::Milliseconds connect_timeout(const LinkOptions& options, pg::Milliseconds longest) {
  for (const auto& [keyword, value] : options.keywords) {
    if (keyword != "connect_timeout") continue;
    const std::chrono::seconds given(pg::call([text = value.c_str()] { return pg_strtoint32(text); }));
    if (given.count() > 0) return std::min<pg::Milliseconds>(given, longest);
  }
  return longest;
}

Handle start_login(const LinkOptions& options, const std::string& application_name) {
  // The link's own options come later and win.
  std::vector<const char*> keywords{"fallback_application_name", "client_encoding", "keepalives_idle",
                                    "keepalives_interval", "keepalives_count"};
  std::vector<const char*> values{application_name.c_str(), GetDatabaseEncodingName(), "60", "10", "6"};
  for (const auto& [keyword, value] : options.keywords) {
    keywords.push_back(keyword.c_str());
    values.push_back(value.c_str());
  }
  keywords.push_back(nullptr);
  values.push_back(nullptr);
  Handle connection(PQconnectStartParams(keywords.data(), values.data(), 0), PQfinish);
  if (!connection) throw std::bad_alloc();
  PQsetNoticeProcessor(
      connection.get(), [](void*, const char*) {}, nullptr);
  return connection;
}

// Returns false if the time of the current address is up.
bool finish_login(PGconn& connection, const std::string& link_name, pg::Milliseconds timeout) {
  Address address;
  auto deadline = pg::Clock::now() + timeout;
  for (PostgresPollingStatusType status = PGRES_POLLING_WRITING; status != PGRES_POLLING_OK;) {
    if (status == PGRES_POLLING_FAILED || PQstatus(&connection) == CONNECTION_BAD) {
      throw connection_failure(link_name, PQerrorMessage(&connection));
    }
    const Address before = std::exchange(address, current_address(connection));
    if (!address.is_same_socket(before)) deadline = pg::Clock::now() + timeout;
    if (pg::Clock::now() >= deadline) return false;
    const int event = status == PGRES_POLLING_READING ? WL_SOCKET_READABLE : WL_SOCKET_WRITEABLE;
    if (pg::wait(pg::until(deadline), PQsocket(&connection), event)) status = PQconnectPoll(&connection);
  }
  return true;
}

}  // namespace

Handle connect(LinkOptions options, const std::string& application_name, pg::Milliseconds timeout,
               PGVerbosity verbosity) {
  timeout = connect_timeout(options, timeout);
  while (true) {
    Handle connection = start_login(options, application_name);
    PQsetErrorVerbosity(connection.get(), verbosity);
    if (finish_login(*connection, options.link_name, timeout)) {
      if (!options.must_use_password || PQconnectionUsedPassword(connection.get()) != 0) return connection;
      throw Failure(sqlstate::kInsufficientPrivilege,
                    cat("database link ", options.link_name, " logged in without its password"),
                    "A link of a role that is not a superuser needs password authentication in the far pg_hba.conf.");
    }
    std::vector<Address> left = all_addresses(*connection);
    const Address silent = current_address(*connection);
    if (std::erase_if(left, [&](const Address& each) { return each.is_same_socket(silent); }) == 0 || left.empty()) {
      throw silence_failure(options.link_name, "connection", timeout);
    }
    set_addresses(options, left);
  }
}

LinkOptions options_for_same_address(LinkOptions options, const PGconn& connection) {
  set_addresses(options, {current_address(connection)});
  return options;
}

std::string numeric_address(const sockaddr& address, socklen_t length) {
  std::array<char, NI_MAXHOST> text{};
  if (address.sa_family != AF_UNIX) getnameinfo(&address, length, text.data(), text.size(), nullptr, 0, NI_NUMERICHOST);
  return text.data();
}

bool is_to_this_host(const PGconn& connection) {
  const auto address_by = [&](decltype(&getpeername) get_name) {
    sockaddr_storage storage{};
    auto* address = reinterpret_cast<sockaddr*>(&storage);
    socklen_t length = sizeof storage;
    return get_name(PQsocket(&connection), address, &length) == 0 ? numeric_address(*address, length) : "";
  };
  const std::string peer = address_by(getpeername);
  return peer == address_by(getsockname) || peer.starts_with("127.");
}

Failure connection_failure(std::string_view link_name, std::string_view cause) {
  return {sqlstate::kConnectionFailure,
          cat("database link ", link_name, ": ", cause.substr(0, cause.find_last_not_of('\n') + 1)),
          "Check that the server is up, and the link's options in dba_db_links."};
}

Failure silence_failure(std::string_view link_name, std::string_view awaited, pg::Milliseconds time) {
  Failure failure = connection_failure(
      link_name, cat("no ", awaited, " for ", std::chrono::floor<std::chrono::seconds>(time).count(), " seconds"));
  failure.hint += " If the network is only slow, raise the propagation's parameter network_timeout.";
  return failure;
}

}  // namespace streams::link
