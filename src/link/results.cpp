#include "pg/server.h"

#include "link/results.h"
#include "pg/guard.h"

namespace streams::link {
namespace {

std::string field_of(const PGresult& result, int field) {
  const char* text = PQresultErrorField(&result, field);
  return text != nullptr ? text : "";
}

Failure failure_of(const std::string& link_name, const PGresult& result) {
  const std::string state = field_of(result, PG_DIAG_SQLSTATE);
  if (state.size() != 5) return connection_failure(link_name, PQresultErrorMessage(&result));
  Failure failure(state, cat("database link ", link_name, ": ", field_of(result, PG_DIAG_MESSAGE_PRIMARY)),
                  field_of(result, PG_DIAG_MESSAGE_HINT));
  failure.detail = field_of(result, PG_DIAG_MESSAGE_DETAIL);
  if (state == "3F000") failure.hint = "Run CREATE EXTENSION pg_streams in the database that the link leads to.";
  return failure;
}

}  // namespace

void take_rows(const std::string& link_name, const PGresult& result, std::vector<Session::Row>& rows) {
  const ExecStatusType status = PQresultStatus(&result);
  if (status != PGRES_TUPLES_OK && status != PGRES_COMMAND_OK) throw failure_of(link_name, result);
  for (int row = 0; row < PQntuples(&result); ++row) {
    Session::Row& values = rows.emplace_back(PQnfields(&result));
    for (int column = 0; column < PQnfields(&result); ++column) {
      if (PQgetisnull(&result, row, column) != 0) continue;
      values[column].emplace(PQgetvalue(&result, row, column), PQgetlength(&result, row, column));
    }
  }
}

std::optional<std::string> first_value(std::vector<Session::Row> rows) {
  if (rows.empty() || rows.front().empty()) return std::nullopt;
  std::optional<std::string>& value = rows.front().front();
  if (value) pg::call([&] { pg_verifymbstr(value->data(), static_cast<int>(value->size()), false); });
  return std::move(value);
}

Failure lost_connection(const std::string& link_name, const PGconn& connection) {
  return connection_failure(link_name, PQerrorMessage(&connection));
}

}  // namespace streams::link
