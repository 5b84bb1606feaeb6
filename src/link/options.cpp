#include "pg/server.h"

#include "link/options.h"

#include "pg/function.h"
#include "link/queries.h"

namespace streams::link {
namespace {

constexpr std::string_view kPasswordRequired = "password_required";

bool is_among(std::string_view name, std::initializer_list<std::string_view> names) {
  return std::ranges::find(names, name) != names.end();
}

bool is_libpq_option(std::string_view name) {
  const std::unique_ptr<PQconninfoOption, decltype(&PQconninfoFree)> defaults(PQconndefaults(), PQconninfoFree);
  for (const PQconninfoOption* option = defaults.get(); option != nullptr && option->keyword != nullptr; ++option) {
    if (name == option->keyword) return !is_among(name, {"replication", "client_encoding"});
  }
  return false;
}

void check_option(DefElem* option, bool is_mapping) {
  const std::string_view name = option->defname;
  if (name != kPasswordRequired && !is_libpq_option(name)) {
    throw Failure(sqlstate::kInvalidParameter, cat("\"", name, "\" is not an option of a database link"),
                  "Use libpq's connection keywords, except replication and client_encoding.");
  }
  if (is_personal_option(name) != is_mapping) {
    throw Failure(sqlstate::kInvalidParameter,
                  cat("option \"", name, "\" belongs ", is_mapping ? "on the server" : "in the user mapping"));
  }
  const bool waives_password = name == kPasswordRequired && !pg::call([&] { return defGetBoolean(option); });
  const bool uses_server_files =
      is_among(name, {"sslcert", "sslkey", "passfile", "service", "sslkeylogfile"}) || name.starts_with("oauth_");
  if ((waives_password || uses_server_files) && !superuser()) {
    throw Failure(sqlstate::kInsufficientPrivilege,
                  cat("only a superuser may set option \"", name, "\" of a database link"));
  }
}

}  // namespace

bool is_personal_option(std::string_view name) {
  return is_among(name, {"user", "password", "passfile", "sslcert", "sslkey", "sslpassword", "oauth_client_secret",
                         "scram_client_key", "scram_server_key", kPasswordRequired});
}

LinkOptions options_of(Oid server_id, Oid role) {
  const ForeignServer* server = pg::call([&] { return GetForeignServer(server_id); });
  LinkOptions options{server->servername, {}, !pg::call([&] { return superuser_arg(role); })};
  if (!queries::may_use_server(role, server_id)) {
    throw Failure(sqlstate::kInsufficientPrivilege, cat("permission denied for database link ", options.link_name),
                  "Its owner can GRANT USAGE ON FOREIGN SERVER.");
  }
  const UserMapping* mapping = pg::call([&] { return GetUserMapping(role, server_id); });
  bool has_password = false;
  for (const List* list : {server->options, mapping->options}) {
    for (int i = 0; i < list_length(list); ++i) {
      auto* option = static_cast<DefElem*>(list_nth(list, i));
      if (option->defname == kPasswordRequired) {
        options.must_use_password &= pg::call([&] { return defGetBoolean(option); });
      } else {
        const auto& [name, value] =
            options.keywords.emplace_back(option->defname, pg::call([&] { return defGetString(option); }));
        has_password |= name == "password" && !value.empty();
      }
    }
  }
  if (options.must_use_password && !has_password) {
    throw Failure(sqlstate::kInsufficientPrivilege, cat("database link ", options.link_name, " needs a password"),
                  "A link of a role that is not a superuser must have the password in its user mapping.");
  }
  options.network_timeout = network_timeout_of(server_id);
  return options;
}

pg::Milliseconds network_timeout_of(Oid server) {
  const std::chrono::duration<double> seconds(queries::network_timeout_seconds(server));
  return std::chrono::ceil<pg::Milliseconds>(seconds);
}

STREAMS_FUNCTION(validate_link_options) {
  const List* options = pg::call([&] { return untransformRelOptions(PG_GETARG_DATUM(0)); });
  for (int i = 0; i < list_length(options); ++i) {
    check_option(static_cast<DefElem*>(list_nth(options, i)), PG_GETARG_OID(1) == UserMappingRelationId);
  }
  return pg::kVoid;
}

}  // namespace streams::link
