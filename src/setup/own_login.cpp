#include "pg/server.h"

#include "setup/own_login.h"

#include "link/connection.h"
#include "pg/function.h"
#include "setup/queries.h"

extern "C" {
#include "postmaster/postmaster.h"
}

namespace streams::setup {
namespace {

std::string first_of(const char* list) {
  const std::string_view rest = std::string_view(list).substr(0, std::strcspn(list, ","));
  const std::size_t start = rest.find_first_not_of(" \"");
  return start == std::string_view::npos ? ""
                                         : std::string(rest.substr(start, rest.find_last_not_of(" \"") + 1 - start));
}

}  // namespace

link::LinkOptions own_login(Oid role, Oid server) {
  if (OidIsValid(server)) return link::options_of(server, role);
  std::string host = first_of(Unix_socket_directories);
  if (host.empty()) host = first_of(ListenAddresses);
  if (host == "*" || host == "0.0.0.0" || host == "::") host = "localhost";
  link::LinkOptions options{.link_name = "to this database", .keywords = {}, .must_use_password = false};
  options.keywords = {{"host", host},
                      {"port", cat(PostPortNumber)},
                      {"dbname", pg::call([] { return get_database_name(MyDatabaseId); })},
                      {"user", pg::call([&] { return GetUserNameFromId(role, false); })}};
  // The server's own password file and certificate are a superuser's to use.
  if (!pg::call([&] { return superuser_arg(role); })) {
    options.keywords.insert(options.keywords.end(), {{"passfile", "/dev/null/none"}, {"sslcert", "/dev/null/none"}});
  }
  return options;
}

std::optional<Failure> login_failure(const link::LinkOptions& options) {
  const std::string name = queries::global_name();
  try {
    link::Connection connection(options, "pg_streams");
    if (connection.query(queries::kGlobalName).at(0).at(0) == name) return std::nullopt;
    throw Failure(sqlstate::kInvalidParameter, cat("database link ", options.link_name, " leads elsewhere"));
  } catch (const pg::ServerError&) {
    throw;
  } catch (const Failure& failure) {
    return Failure(failure.sqlstate, cat("pg_dump cannot log in to read the definitions: ", failure.message),
                   "Create a database link that leads to this database, and pass it as source_database.");
  }
}

STREAMS_FUNCTION(check_own_login) {
  const auto failure = login_failure(own_login(PG_GETARG_OID(0), PG_ARGISNULL(1) ? InvalidOid : PG_GETARG_OID(1)));
  if (failure) throw Failure(*failure);
  return pg::kVoid;
}

}  // namespace streams::setup
