#include "pg/server.h"

#include "link/own_session.h"

#include "pg/identity.h"
#include "pg/query.h"

namespace streams::link {
namespace {

Session::Row row_of(HeapTuple tuple, TupleDesc shape) {
  Session::Row row(shape->natts);
  for (int i = 0; i < shape->natts; ++i) pg::read_column(tuple, shape, i + 1, row[i]);
  return row;
}

}  // namespace

std::vector<Session::Row> OwnSession::run(Statement statement, const Parameters& parameters) const {
  std::vector<Row> rows;
  const auto execute = [&] {
    pg::call([] { SPI_connect(); });
    std::vector<Datum> values;
    std::string nulls;
    for (const auto& parameter : parameters) {
      values.push_back(pg::Argument(parameter.value_or("")).value);
      nulls += parameter ? ' ' : 'n';
    }
    pg::call([&] {
      SPI_execute_with_args(statement.sql.c_str(), static_cast<int>(values.size()), statement.types.data(),
                            values.data(), nulls.c_str(), false, 0);
    });
    const SPITupleTable& result = *SPI_tuptable;
    for (std::uint64_t i = 0; i < result.numvals; ++i) rows.push_back(row_of(result.vals[i], result.tupdesc));
    pg::call([] { SPI_finish(); });
  };
  pg::in_transaction([&] { pg::run_as(role_, execute, pg::RoleScope::Kind::Unrestricted); });
  return rows;
}

std::vector<Session::Row> OwnSession::query(const char* sql, const Row& parameters) {
  return run({sql, std::vector<Oid>(parameters.size(), TEXTOID)}, {parameters.begin(), parameters.end()});
}

void OwnSession::prepare(const char* name, const char* sql, std::span<const Oid> types) {
  prepared_[name] = {sql, {types.begin(), types.end()}};
}

void OwnSession::send(const char* name, std::span<const std::string_view> parameters) {
  try {
    answers_.push_back(run(prepared_.at(name), {parameters.begin(), parameters.end()}));
  } catch (const pg::ServerError& error) {
    // It is the statement's failure, as a link would report it, and not this process's own.
    throw Failure(error);
  }
}

std::optional<std::vector<Session::Row>> OwnSession::poll() {
  if (answers_.empty()) return std::nullopt;
  std::vector<Row> rows = std::move(answers_.front());
  answers_.pop_front();
  return rows;
}

}  // namespace streams::link
