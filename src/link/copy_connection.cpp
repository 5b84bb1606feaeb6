#include "pg/server.h"

#include "link/copy_connection.h"

#include "link/results.h"

namespace streams::link {
namespace {

using namespace std::chrono_literals;

// With row security in force, a table could seem to have fewer rows. An old WAL sender takes only one statement at
// once.
constexpr const char* kValueSettings =
    "SELECT set_config(name, setting, false) FROM (VALUES ('timezone', 'UTC'), ('extra_float_digits', '3'),"
    " ('bytea_output', 'hex'), ('lc_monetary', 'C'), ('row_security', 'off'), ('max_parallel_workers_per_gather', '0'))"
    " AS pinned (name, setting)";

LinkOptions with_kind(LinkOptions options, CopyConnection::Kind kind) {
  if (kind == CopyConnection::Kind::Replication) options.keywords.emplace_back("replication", "database");
  return options;
}

}  // namespace

CopyConnection::CopyConnection(const LinkOptions& options, const std::string& application_name, Kind kind)
    : link_name_(options.link_name),
      connection_(connect(with_kind(options, kind), application_name, options.network_timeout)) {
  if (PQsetnonblocking(connection_.get(), 1) != 0) throw lost_connection(link_name_, *connection_);
  if (kind == Kind::Replication && is_to_this_host(*connection_)) {
    // A WAL sender writes each message by itself. Within one host the kernel joins them only while the window is full.
    constexpr int kWindowBytes = 32 * 1024;
    setsockopt(socket(), SOL_SOCKET, SO_RCVBUF, &kWindowBytes, sizeof kWindowBytes);
  }
  run(kPinSettings);
  run(kValueSettings);
}

std::string CopyConnection::server_encoding() const {
  const char* name = PQparameterStatus(connection_.get(), "server_encoding");
  if (name == nullptr || !PG_VALID_BE_ENCODING(pg_char_to_encoding(name)))
    throw Failure(sqlstate::kProtocolViolation, cat("database link ", link_name_, " has an unknown encoding"));
  return name;
}

void CopyConnection::start(const std::string& statements) {
  if (PQsendQuery(connection_.get(), statements.c_str()) == 0) throw lost_connection(link_name_, *connection_);
  rows_.clear();
  is_busy_ = true;
}

std::vector<Session::Row> CopyConnection::run(const std::string& statements) {
  start(statements);
  while (next()) {
  }
  return take_rows();
}

void CopyConnection::take_results() {
  while (is_busy_ && !is_copying_ && PQisBusy(connection_.get()) == 0) {
    const Result result(PQgetResult(connection_.get()), PQclear);
    is_busy_ = result != nullptr;
    if (!result) return;
    const ExecStatusType status = PQresultStatus(result.get());
    is_copying_ = status == PGRES_COPY_OUT || status == PGRES_COPY_BOTH;
    if (status == PGRES_TUPLES_OK) rows_.clear();
    if (!is_copying_) link::take_rows(link_name_, *result, rows_);
  }
}

void CopyConnection::read_socket() {
  if (PQflush(connection_.get()) < 0 || PQconsumeInput(connection_.get()) == 0)
    throw lost_connection(link_name_, *connection_);
}

std::optional<std::string_view> CopyConnection::poll() {
  for (bool has_read = false; is_busy_;) {
    take_results();
    if (is_copying_) {
      char* bytes = nullptr;
      message_.reset();
      const int length = PQgetCopyData(connection_.get(), &bytes, 1);
      message_.reset(bytes);
      if (length > 0) return std::string_view(bytes, length);
      if (length == -2) throw lost_connection(link_name_, *connection_);
      is_copying_ = length == 0;
      if (!is_copying_) continue;
    }
    if (!is_busy_ || std::exchange(has_read, true)) break;
    read_socket();
  }
  return std::nullopt;
}

void CopyConnection::await_input() const {
  pg::wait(1s, socket(), WL_SOCKET_READABLE | (PQflush(connection_.get()) == 1 ? WL_SOCKET_WRITEABLE : 0));
}

std::optional<std::string_view> CopyConnection::next() {
  while (true) {
    const std::optional<std::string_view> message = poll();
    if (message || !is_busy_) return message;
    await_input();
  }
}

void CopyConnection::send(std::string_view message) {
  if (!is_copying_) return;
  if (PQputCopyData(connection_.get(), message.data(), static_cast<int>(message.size())) < 0 ||
      PQflush(connection_.get()) < 0) {
    throw lost_connection(link_name_, *connection_);
  }
}

}  // namespace streams::link
