#include "pg/server.h"

#include "link/connection.h"

#include "link/results.h"

namespace streams::link {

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
  // This sets nothing, and returns no row, in a backend other than $1.
  const std::string pin =
      cat(kPinSettings, " AND pg_catalog.pg_backend_pid() OPERATOR(pg_catalog.=) $1::pg_catalog.int4");
  if (!query(pin.c_str(), {backend_pid_}).empty()) return;
  pin_pooled_backend();
  backend_pid_ = backend_pid();
  query(pin.c_str(), {backend_pid_});
}

void Connection::fail_with_libpq_message() const { throw lost_connection(options_.link_name, *connection_); }

void Connection::send_statement(const std::function<int()>& queue_statement) {
  PGconn* connection = connection_.get();
  const auto next_transaction = [&] {
    return !is_pooled_ || is_in_transaction_ ||
           PQsendQueryParams(connection, "COMMIT AND CHAIN", 0, nullptr, nullptr, nullptr, nullptr, 0) != 0;
  };
  note_queued(static_cast<int>(next_transaction() && queue_statement() != 0 && next_transaction()));
  end_batch();
}

void Connection::note_queued(int outcome) {
  if (outcome == 0) fail_with_libpq_message();
  has_open_batch_ = true;
}

void Connection::end_batch() {
  if (!std::exchange(has_open_batch_, false)) return;
  if (PQpipelineSync(connection_.get()) == 0) fail_with_libpq_message();
  if (in_flight_++ == 0) last_sign_of_life_ = pg::Clock::now();
  has_unsent_bytes_ = PQflush(connection_.get()) == 1;
}

// Behind a pool, a transaction is open already.
void Connection::begin() {
  is_in_transaction_ = true;
  if (!is_pooled_) queue_command("BEGIN");
}

void Connection::commit() {
  // The server would answer COMMIT with a rollback, and no error.
  if (PQtransactionStatus(connection_.get()) != PQTRANS_INTRANS) {
    throw connection_failure(options_.link_name, "its transaction has failed");
  }
  query(is_pooled_ ? "COMMIT AND CHAIN" : "COMMIT");
  is_in_transaction_ = false;
}

void Connection::queue_command(const char* sql) {
  note_queued(PQsendQueryParams(connection_.get(), sql, 0, nullptr, nullptr, nullptr, nullptr, 0));
}

void Connection::queue_preparation(const char* name, const char* sql) {
  note_queued(PQsendPrepare(connection_.get(), name, sql, 0, nullptr));
}

void Connection::queue_prepared(const char* name, std::span<const std::string_view> parameters) {
  note_queued(start_prepared(name, parameters, 0));
}

void Connection::discard_answers() {
  while (in_flight_ > 0) {
    try {
      await_rows();
    } catch (const pg::ServerError&) {
      throw;
    } catch (const Failure& failure) {
      if (failure.sqlstate == sqlstate::kConnectionFailure) throw;
    }
  }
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
  send_statement([&] { return start_prepared(name, parameters, 1); });
}

int Connection::start_prepared(const char* name, std::span<const std::string_view> parameters, int result_format) {
  std::vector<const char*> values;
  std::vector<int> lengths;
  for (const std::string_view parameter : parameters) {
    values.push_back(parameter.empty() ? "" : parameter.data());
    lengths.push_back(static_cast<int>(parameter.size()));
  }
  const std::vector<int> formats(values.size(), 1);
  return PQsendQueryPrepared(connection_.get(), name, static_cast<int>(values.size()), values.data(), lengths.data(),
                             formats.data(), result_format);
}

std::vector<Connection::Row> Connection::await_rows() {
  while (true) {
    if (auto rows = poll()) return std::move(*rows);
    await_socket();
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
    const ExecStatusType status = PQresultStatus(result.get());
    if (status == PGRES_PIPELINE_ABORTED) continue;
    if (status != PGRES_PIPELINE_SYNC) {
      take_rows(options_.link_name, *result, rows_);
      const char* count = PQcmdTuples(result.get());
      if (is_in_transaction_ && status == PGRES_COMMAND_OK && *count != '\0') rows_.push_back({count});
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

}  // namespace streams::link
