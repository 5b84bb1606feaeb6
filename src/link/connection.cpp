#include "pg/server.h"

#include "link/connection.h"

#include <netdb.h>
#include <sys/socket.h>

#include "pg/function.h"

namespace streams::link {
namespace {

std::string field_of(const PGresult& result, int field) {
  const char* text = PQresultErrorField(&result, field);
  return text != nullptr ? text : "";
}

// A role's or a database's defaults must not change what our statements do.
constexpr const char* kPinSettings =
    "SELECT pg_catalog.set_config(name, setting, false) FROM (VALUES ('search_path', 'pg_catalog, pg_temp'),"
    " ('default_transaction_isolation', 'read committed'), ('default_transaction_read_only', 'off'),"
    " ('statement_timeout', '0'), ('lock_timeout', '0'), ('idle_session_timeout', '0'), ('datestyle', 'ISO'),"
    " ('intervalstyle', 'postgres'), ('synchronous_commit', 'local'),"
    // A receiver whose sender has vanished gives its connection slot back.
    " ('tcp_keepalives_idle', '60'), ('tcp_keepalives_interval', '10'), ('tcp_keepalives_count', '6'))"
    " AS pinned (name, setting)";

// The numeric address at one end of a socket; empty if it has none, like a Unix-domain one.
std::string address_of(pgsocket socket, decltype(&getpeername) get_name) {
  sockaddr_storage storage{};
  auto* address = reinterpret_cast<sockaddr*>(&storage);
  socklen_t length = sizeof storage;
  std::array<char, NI_MAXHOST> text{};
  if (get_name(socket, address, &length) == 0 && address->sa_family != AF_UNIX) {
    getnameinfo(address, length, text.data(), text.size(), nullptr, 0, NI_NUMERICHOST);
  }
  return text.data();
}

// Moves the first of the link's hosts to the end, and returns how many there are.
std::ptrdiff_t rotate_hosts(LinkOptions& options) {
  std::ptrdiff_t count = 1;
  for (auto& [keyword, value] : options.keywords) {
    const std::size_t comma = value.find(',');
    if (comma == std::string::npos || (keyword != "host" && keyword != "hostaddr" && keyword != "port")) continue;
    value = cat(value.substr(comma + 1), ",", value.substr(0, comma));
    count = std::ranges::count(value, ',') + 1;
  }
  return count;
}

pg::Milliseconds connect_timeout(const LinkOptions& options, pg::Milliseconds longest) {
  for (const auto& [keyword, value] : options.keywords) {
    if (keyword != "connect_timeout") continue;
    const std::chrono::seconds given(pg::call([text = value.c_str()] { return pg_strtoint32(text); }));
    if (given.count() > 0) return std::min<pg::Milliseconds>(given, longest);
  }
  return longest;
}

}  // namespace

Connection::Connection(LinkOptions options, const std::string& application_name, pg::Milliseconds silence_limit)
    : link_name_(options.link_name), silence_limit_(silence_limit), connection_(nullptr, PQfinish) {
  // Without blocking, libpq ignores connect_timeout, and so never gets past a host that is silent.
  const pg::Milliseconds timeout = connect_timeout(options, silence_limit_);
  for (std::ptrdiff_t tried = 1; !connect(options, application_name, timeout); ++tried) {
    if (tried >= rotate_hosts(options)) fail_for_silence("connection", timeout);
  }
  if (options.must_use_password && PQconnectionUsedPassword(connection_.get()) == 0) {
    throw Failure(sqlstate::kInsufficientPrivilege,
                  cat("database link ", link_name_, " logged in without its password"),
                  "A link of a role that is not a superuser needs password authentication in the far pg_hba.conf.");
  }
  if (PQsetnonblocking(connection_.get(), 1) != 0 || PQenterPipelineMode(connection_.get()) == 0)
    fail_with_libpq_message();
  query(kPinSettings);
}

bool Connection::connect(const LinkOptions& options, const std::string& application_name, pg::Milliseconds timeout) {
  std::vector<const char*> keywords{"fallback_application_name", "client_encoding"};
  std::vector<const char*> values{application_name.c_str(), GetDatabaseEncodingName()};
  for (const auto& [keyword, value] : options.keywords) {
    keywords.push_back(keyword.c_str());
    values.push_back(value.c_str());
  }
  keywords.push_back(nullptr);
  values.push_back(nullptr);
  connection_.reset(PQconnectStartParams(keywords.data(), values.data(), 0));
  if (!connection_) throw std::bad_alloc();
  PQsetNoticeProcessor(
      connection_.get(), [](void*, const char*) {}, nullptr);

  const auto deadline = pg::Clock::now() + timeout;
  for (PostgresPollingStatusType status = PGRES_POLLING_WRITING; status != PGRES_POLLING_OK;) {
    if (status == PGRES_POLLING_FAILED || PQstatus(connection_.get()) == CONNECTION_BAD) fail_with_libpq_message();
    if (pg::Clock::now() >= deadline) return false;
    const int event = status == PGRES_POLLING_READING ? WL_SOCKET_READABLE : WL_SOCKET_WRITEABLE;
    if (pg::wait(pg::until(deadline), socket(), event)) status = PQconnectPoll(connection_.get());
  }
  return true;
}

bool Connection::is_to_this_host() const {
  const std::string peer = address_of(socket(), getpeername);
  return peer == address_of(socket(), getsockname) || peer.starts_with("127.");
}

void Connection::fail_for_silence(std::string_view awaited, pg::Milliseconds time) const {
  fail(cat("no ", awaited, " for ", std::chrono::floor<std::chrono::seconds>(time).count(), " seconds"));
}

void Connection::fail(std::string_view cause) const {
  throw Failure(sqlstate::kConnectionFailure,
                cat("database link ", link_name_, ": ", cause.substr(0, cause.find_last_not_of('\n') + 1)),
                "Check that the server is up, and the link's options in dba_db_links.");
}

void Connection::finish_sending(int outcome) {
  if (outcome == 0 || PQpipelineSync(connection_.get()) == 0) fail_with_libpq_message();
  if (in_flight_++ == 0) last_sign_of_life_ = pg::Clock::now();
  has_unsent_bytes_ = PQflush(connection_.get()) == 1;
}

std::vector<Connection::Row> Connection::query(const char* sql, const Row& parameters) {
  std::vector<const char*> values;
  for (const auto& parameter : parameters) values.push_back(parameter ? parameter->c_str() : nullptr);
  const std::vector<Oid> types(values.size(), TEXTOID);
  finish_sending(PQsendQueryParams(connection_.get(), sql, static_cast<int>(values.size()), types.data(), values.data(),
                                   nullptr, nullptr, 0));
  return await_rows();
}

void Connection::prepare(const char* name, const char* sql, std::span<const Oid> types) {
  finish_sending(PQsendPrepare(connection_.get(), name, sql, static_cast<int>(types.size()), types.data()));
  await_rows();
}

void Connection::send(const char* name, std::span<const std::string_view> parameters) {
  std::vector<const char*> values;
  std::vector<int> lengths;
  for (const std::string_view parameter : parameters) {
    values.push_back(parameter.empty() ? "" : parameter.data());
    lengths.push_back(static_cast<int>(parameter.size()));
  }
  const std::vector<int> formats(values.size(), 1);
  finish_sending(PQsendQueryPrepared(connection_.get(), name, static_cast<int>(values.size()), values.data(),
                                     lengths.data(), formats.data(), 1));
}

std::vector<Connection::Row> Connection::await_rows() {
  while (true) {
    if (auto rows = poll()) return std::move(*rows);
    pg::wait(std::chrono::seconds(1), socket(), socket_events());
  }
}

std::optional<std::vector<Connection::Row>> Connection::poll() {
  PGconn* connection = connection_.get();
  if (has_unsent_bytes_) has_unsent_bytes_ = PQflush(connection) == 1;
  bool has_read = false;
  while (true) {
    if (in_flight_ == 0 || PQisBusy(connection) != 0) {
      if (std::exchange(has_read, true)) break;
      if (PQconsumeInput(connection) == 0) fail_with_libpq_message();
      continue;
    }
    const Result result(PQgetResult(connection), PQclear);
    if (PQstatus(connection) == CONNECTION_BAD && !result) fail_with_libpq_message();
    if (!result) continue;
    last_sign_of_life_ = pg::Clock::now();
    if (PQresultStatus(result.get()) != PGRES_PIPELINE_SYNC) {
      take(*result);
      continue;
    }
    --in_flight_;
    return std::exchange(rows_, {});
  }
  if (in_flight_ > 0 && pg::Clock::now() - last_sign_of_life_ > silence_limit_) {
    fail_for_silence("answer", silence_limit_);
  }
  return std::nullopt;
}

void Connection::take(const PGresult& result) {
  const ExecStatusType status = PQresultStatus(&result);
  if (status != PGRES_TUPLES_OK && status != PGRES_COMMAND_OK) {
    const std::string state = field_of(result, PG_DIAG_SQLSTATE);
    if (state.size() != 5) fail(PQresultErrorMessage(&result));
    Failure failure(state, cat("database link ", link_name_, ": ", field_of(result, PG_DIAG_MESSAGE_PRIMARY)),
                    field_of(result, PG_DIAG_MESSAGE_HINT));
    failure.detail = field_of(result, PG_DIAG_MESSAGE_DETAIL);
    if (state == "3F000") failure.hint = "Run CREATE EXTENSION pg_streams in the database that the link leads to.";
    throw Failure(failure);
  }
  for (int row = 0; row < PQntuples(&result); ++row) {
    Row& values = rows_.emplace_back(PQnfields(&result));
    for (int column = 0; column < PQnfields(&result); ++column) {
      if (PQgetisnull(&result, row, column) != 0) continue;
      values[column].emplace(PQgetvalue(&result, row, column), PQgetlength(&result, row, column));
    }
  }
}

namespace {

// For (server, role, sql, VARIADIC parameters): the first value of the result, on a connection of its own.
Datum first_value(FunctionCallInfo fcinfo, pg::Milliseconds silence_limit) {
  Datum* elements = nullptr;
  bool* nulls = nullptr;
  int count = 0;
  pg::call([&] {
    deconstruct_array(PG_GETARG_ARRAYTYPE_P(3), TEXTOID, -1, false, TYPALIGN_INT, &elements, &nulls, &count);
  });
  Connection::Row parameters(count);
  for (int i = 0; i < count; ++i) {
    if (!nulls[i]) parameters[i] = pg::bytes_of(elements[i]);
  }
  Connection connection(options_of(PG_GETARG_OID(0), PG_GETARG_OID(1)), "pg_streams", silence_limit);
  const auto rows = connection.query(std::string(pg::text_argument(fcinfo, 2)).c_str(), parameters);
  return pg::result(fcinfo, rows.empty() || rows.front().empty() ? std::nullopt : rows.front().front());
}

}  // namespace

STREAMS_FUNCTION(query_link) { return first_value(fcinfo, std::chrono::seconds(30)); }

STREAMS_FUNCTION(probe_link) { return first_value(fcinfo, std::chrono::seconds(2)); }

}  // namespace streams::link
