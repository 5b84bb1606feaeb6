#include "pg/server.h"

#include "link/connection.h"

namespace streams::link {
namespace {

std::string field_of(const PGresult& result, int field) {
  const char* text = PQresultErrorField(&result, field);
  return text != nullptr ? text : "";
}

// A role's or a database's defaults must not change what our statements do. Not every version has every setting.
// This sets nothing, and returns no row, in a backend other than $1.
constexpr const char* kPinSettings =
    "SELECT pg_catalog.set_config(name, setting, false) FROM (VALUES ('search_path', 'pg_catalog, pg_temp'),"
    " ('default_transaction_isolation', 'read committed'), ('default_transaction_read_only', 'off'),"
    " ('statement_timeout', '0'), ('lock_timeout', '0'), ('transaction_timeout', '0'), ('idle_session_timeout', '0'),"
    " ('idle_in_transaction_session_timeout', '0'), ('datestyle', 'ISO'), ('intervalstyle', 'postgres'),"
    " ('standard_conforming_strings', 'on'), ('quote_all_identifiers', 'off'), ('array_nulls', 'on'),"
    " ('transform_null_equals', 'off'), ('synchronous_commit', 'local'),"
    // A receiver whose sender has vanished gives its connection slot back.
    " ('tcp_keepalives_idle', '60'), ('tcp_keepalives_interval', '10'), ('tcp_keepalives_count', '6'))"
    " AS pinned (name, setting) WHERE pg_catalog.current_setting(name, true) IS NOT NULL"
    " AND pg_catalog.pg_backend_pid() OPERATOR(pg_catalog.=) $1::pg_catalog.int4";

// The numeric address at one end of a socket; empty if it has none.
std::string address_of(pgsocket socket, decltype(&getpeername) get_name) {
  sockaddr_storage storage{};
  auto* address = reinterpret_cast<sockaddr*>(&storage);
  socklen_t length = sizeof storage;
  return get_name(socket, address, &length) == 0 ? numeric_address(*address, length) : "";
}

}  // namespace

Connection::Connection(const LinkOptions& options, const std::string& application_name, Patience patience)
    : Connection(options, application_name, options.network_timeout) {
  patience_ = patience;
}

Connection::Connection(const LinkOptions& options, const std::string& application_name, pg::Milliseconds silence_limit)
    : options_(options), silence_limit_(silence_limit), connection_(connect(options, application_name, silence_limit)) {
  enter_pipeline_mode();
  pin_settings();
}

Connection::Connection(const Connection& first, pg::Milliseconds silence_limit)
    : options_(options_for_same_address(first.options_, *first.connection_)),
      silence_limit_(silence_limit),
      connection_(connect(options_, "pg_streams link check", silence_limit, PQERRORS_VERBOSE)) {
  enter_pipeline_mode();
}

void Connection::enter_pipeline_mode() {
  if (PQsetnonblocking(connection_.get(), 1) != 0 || PQenterPipelineMode(connection_.get()) == 0) {
    fail_with_libpq_message();
  }
}

void Connection::pin_settings() {
  // A pool makes up the process id that it gives at login.
  backend_pid_ = cat(PQbackendPID(connection_.get()));
  if (!query(kPinSettings, {backend_pid_}).empty()) return;
  pin_pooled_backend();
  backend_pid_ = backend_pid();
  query(kPinSettings, {backend_pid_});
}

bool Connection::is_to_this_host() const {
  const std::string peer = address_of(socket(), getpeername);
  return peer == address_of(socket(), getsockname) || peer.starts_with("127.");
}

void Connection::fail_with_libpq_message() const {
  throw connection_failure(options_.link_name, PQerrorMessage(connection_.get()));
}

void Connection::send_statement(const std::function<int()>& queue_statement) {
  PGconn* connection = connection_.get();
  const auto next_transaction = [&] {
    return !is_pooled_ ||
           PQsendQueryParams(connection, "COMMIT AND CHAIN", 0, nullptr, nullptr, nullptr, nullptr, 0) != 0;
  };
  if (!next_transaction() || queue_statement() == 0 || !next_transaction() || PQpipelineSync(connection) == 0) {
    fail_with_libpq_message();
  }
  if (in_flight_++ == 0) last_sign_of_life_ = pg::Clock::now();
  has_unsent_bytes_ = PQflush(connection) == 1;
}

std::vector<Connection::Row> Connection::query(const char* sql, const Row& parameters) {
  std::vector<const char*> values;
  for (const auto& parameter : parameters) values.push_back(parameter ? parameter->c_str() : nullptr);
  const std::vector<Oid> types(values.size(), TEXTOID);
  send_statement([&] {
    return PQsendQueryParams(connection_.get(), sql, static_cast<int>(values.size()), types.data(), values.data(),
                             nullptr, nullptr, 0);
  });
  return await_rows();
}

void Connection::prepare(const char* name, const char* sql, std::span<const Oid> types) {
  send_statement(
      [&] { return PQsendPrepare(connection_.get(), name, sql, static_cast<int>(types.size()), types.data()); });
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
  send_statement([&] {
    return PQsendQueryPrepared(connection_.get(), name, static_cast<int>(values.size()), values.data(), lengths.data(),
                               formats.data(), 1);
  });
}

std::vector<Connection::Row> Connection::await_rows() {
  while (true) {
    if (auto rows = poll()) return std::move(*rows);
    pg::wait(silence_limit_ / 6, socket(), socket_events());
  }
}

std::optional<std::vector<Connection::Row>> Connection::poll() {
  PGconn* connection = connection_.get();
  const bool is_patient = patience_ != Patience::None && in_flight_ > 0;
  if (is_patient) note_moving_bytes();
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
  if (is_patient) {
    note_moving_bytes();
    note_busy_backend();
  }
  if (in_flight_ > 0 && pg::Clock::now() - last_sign_of_life_ > silence_limit_) {
    throw silence_failure(options_.link_name, "answer", silence_limit_);
  }
  return std::nullopt;
}

void Connection::take(const PGresult& result) {
  const ExecStatusType status = PQresultStatus(&result);
  if (status != PGRES_TUPLES_OK && status != PGRES_COMMAND_OK) {
    const std::string state = field_of(result, PG_DIAG_SQLSTATE);
    if (state.size() != 5) throw connection_failure(options_.link_name, PQresultErrorMessage(&result));
    Failure failure(state, cat("database link ", options_.link_name, ": ", field_of(result, PG_DIAG_MESSAGE_PRIMARY)),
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

}  // namespace streams::link
