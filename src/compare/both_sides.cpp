// The only place where a comparison touches users' tables: here as the caller, and over the link as the link's user.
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
    "SELECT set_config('session_replication_role', 'replica', false)"
    " WHERE has_parameter_privilege('session_replication_role', 'SET')";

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

std::optional<std::string> run_here(Oid role, const std::string& sql, const std::optional<std::string>& tag) {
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
    value = first_value(sql);
  };
  // The caller gains nothing by this, and a restricted operation could not queue deferred checks.
  pg::run_as(role, run, pg::RoleScope::Kind::Unrestricted);
  return value;
}

void start_there(link::Connection& connection, const std::string& sql, const std::optional<std::string>& tag) {
  // The far side gives up a long scan once we are gone, and a repair is as durable as any commit there.
  std::string pin = "SELECT set_config('client_connection_check_interval', '1s', false)";
  for (const auto& [name, setting] : kSettings) pin += cat(", set_config('", name, "', '", setting, "', false)");
  connection.query(pin.c_str());
  if (tag) {
    std::string hex(tag->size() * 2, '0');
    hex_encode(tag->data(), tag->size(), hex.data());
    connection.query("SELECT streams.set_tag(decode($1, 'hex')), set_config('synchronous_commit', 'on', false)", {hex});
    connection.query(kActAsReplica);
    connection.query("SELECT streams_catalog.receiver_pass_fence()");
  }
  connection.prepare("step", sql.c_str(), {});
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

// run_at_sides(server, role, local_sql, remote_sql, tag): the text that each statement returns. They run at the same
// time, and either may be NULL. Statements that write come with a tag.
STREAMS_FUNCTION(run_at_sides) {
  const Oid role = PG_GETARG_OID(1);
  const auto local_sql = optional_argument(fcinfo, 2);
  const auto remote_sql = optional_argument(fcinfo, 3);
  const auto tag = optional_argument(fcinfo, 4);
  std::optional<link::Connection> connection;
  std::optional<std::vector<link::Connection::Row>> early_rows;
  if (remote_sql) {
    connection.emplace(link::options_of(PG_GETARG_OID(0), role), "pg_streams comparison",
                       link::Patience::WhileBusyOrBlocked);
    start_there(*connection, *remote_sql, tag);
    early_rows = connection->poll();
  }
  const auto here = local_sql ? run_here(role, *local_sql, tag) : std::nullopt;
  const auto there = connection ? await_value(*connection, std::move(early_rows)) : std::nullopt;
  return pg::record_result(fcinfo, {here, there});
}

}  // namespace streams::compare
