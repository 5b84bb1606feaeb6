// The only place where a comparison touches users' tables: here as the caller, and over a link as the link's user.
#include "pg/server.h"

#include "link/connection.h"
#include "pg/function.h"
#include "pg/identity.h"
#include "tag/session_tag.h"

namespace streams::compare {
namespace {

// Equal values must print alike at both ends, and a row that a policy hides must not pass for a missing one.
constexpr auto kSettings = std::to_array<std::pair<const char*, const char*>>({
    {"array_nulls", "on"},
    {"bytea_output", "hex"},
    {"datestyle", "ISO, YMD"},
    {"extra_float_digits", "3"},
    {"intervalstyle", "postgres"},
    {"jit", "off"},
    {"lc_monetary", "C"},
    {"quote_all_identifiers", "off"},
    {"row_security", "off"},
    {"standard_conforming_strings", "on"},
    {"timezone", "UTC"},
    {"xmloption", "content"},
});

// A repair fires the triggers that an apply would, if its user has the right to ask for that.
constexpr const char* kActAsReplica =
    "DO 'BEGIN SET session_replication_role = replica; EXCEPTION WHEN insufficient_privilege THEN END'";

// What is to run at one side.
struct Work {
  // Invalid for this database.
  Oid server = InvalidOid;
  // Even to plan a query, the server may look up the names in an index's function.
  std::optional<std::string> search_path;
  std::optional<std::string> sql;
};

std::optional<std::string> optional_argument(FunctionCallInfo fcinfo, int index) {
  if (PG_ARGISNULL(index)) return std::nullopt;
  return std::string(pg::text_argument(fcinfo, index));
}

std::optional<std::string> first_value(const std::string& sql) {
  std::optional<std::string> value;
  const char* text = pg::call([&] {
    SPI_connect();
    SPI_execute(sql.c_str(), false, 0);
    return SPI_processed > 0 ? SPI_getvalue(SPI_tuptable->vals[0], SPI_tuptable->tupdesc, 1) : nullptr;
  });
  if (text != nullptr) value = text;
  pg::call([] { SPI_finish(); });
  return value;
}

std::optional<std::string> run_here(Oid role, const Work& work, const std::optional<std::string>& tag) {
  std::optional<std::string> value;
  std::optional<tag::Scope> tagged;
  const auto run = [&] {
    for (const auto& [name, setting] : kSettings) pg::set_in_scope(name, setting);
    if (tag) {
      tagged.emplace(*tag);
      if (pg::call([&] { return pg_parameter_aclcheck("session_replication_role", role, ACL_SET); }) == ACLCHECK_OK) {
        pg::set_in_scope("session_replication_role", "replica");
      }
    }
    if (work.search_path) pg::set_in_scope("search_path", work.search_path->c_str());
    value = first_value(*work.sql);
  };
  // The caller gains nothing by this, and a restricted operation could not queue deferred checks.
  pg::run_as(role, run, pg::RoleScope::Kind::Unrestricted);
  return value;
}

void start_there(link::Connection& connection, const Work& work, const std::optional<std::string>& tag) {
  // The far side gives up a long scan once we are gone, and a repair is as durable as any commit there.
  std::string pin = "SELECT set_config('synchronous_commit', 'on', false)";
  if (connection.major_version() >= 14) pin += ", set_config('client_connection_check_interval', '1s', false)";
  for (const auto& [name, setting] : kSettings) pin += cat(", set_config('", name, "', '", setting, "', false)");
  connection.query(pin.c_str());
  if (tag) connection.query(kActAsReplica);
  if (tag > "") {
    std::string hex(tag->size() * 2, '0');
    hex_encode(tag->data(), tag->size(), hex.data());
    connection.query("SELECT streams.set_tag(decode($1, 'hex'))", {hex});
    connection.query("SELECT streams_catalog.receiver_pass_fence()");
  }
  if (work.search_path) connection.query("SELECT set_config('search_path', $1, false)", {work.search_path});
  connection.prepare("step", work.sql->c_str(), {});
  connection.send("step", {});
}

std::optional<std::string> await_value(link::Connection& connection,
                                       std::optional<std::vector<link::Connection::Row>> rows) {
  if (!rows) rows = connection.await_rows();
  if (rows->empty() || rows->front().empty()) return std::nullopt;
  std::optional<std::string>& value = rows->front().front();
  if (value) pg::call([&] { pg_verifymbstr(value->data(), static_cast<int>(value->size()), false); });
  return std::move(value);
}

}  // namespace

// run_on_servers(role, tag, and for each side server, search_path, sql): the text that each statement returns. They run
// at the same time, and either may be NULL. Statements that write come with a tag, which is empty for a bare server.
STREAMS_FUNCTION(run_on_servers) {
  const Oid role = PG_GETARG_OID(0);
  const auto tag = optional_argument(fcinfo, 1);
  struct Side {
    Work work;
    std::optional<link::Connection> connection;
    std::optional<std::vector<link::Connection::Row>> early_rows;
    std::optional<std::string> value;
  };
  std::array<Side, 2> sides;
  int argument = 2;
  for (auto& [work, connection, early_rows, value] : sides) {
    work = {PG_GETARG_OID(argument), optional_argument(fcinfo, argument + 1), optional_argument(fcinfo, argument + 2)};
    argument += 3;
    if (!work.sql || !OidIsValid(work.server)) continue;
    connection.emplace(link::options_of(work.server, role), "pg_streams comparison",
                       link::Patience::WhileBusyOrBlocked);
    start_there(*connection, work, tag);
    early_rows = connection->poll();
  }
  for (Side& side : sides) {
    if (side.work.sql && !side.connection) side.value = run_here(role, side.work, tag);
  }
  for (Side& side : sides) {
    if (side.connection) side.value = await_value(*side.connection, std::move(side.early_rows));
  }
  return pg::record_result(fcinfo, {sides[0].value, sides[1].value});
}

}  // namespace streams::compare
