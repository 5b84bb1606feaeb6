// Transactions and SQL from C++. Each feature calls these from one file, mostly its queries.cpp.
#pragma once

#include "pg/datum.h"

namespace streams::pg {

// For workers. If anything in between throws, the transaction stays open until abort_transaction().
void begin_transaction();
void commit_transaction();
void abort_transaction();

// Runs the body in the current transaction, or else in one of its own.
template <typename Body>
void in_transaction(Body&& body) {
  const bool is_own = !IsTransactionState();
  if (is_own) begin_transaction();
  body();
  if (is_own) commit_transaction();
}

// A statement. The text must be a literal, since its address names the saved plan.
struct Sql {
  Sql(const char* literal) : text(literal) {}

  const char* text;
  bool uses_latest_snapshot = false;
};

// A read-only query that sees all that has committed, whatever the transaction's isolation level. A volatile function
// that it calls would go back to the transaction's snapshot.
inline Sql as_of_now(Sql sql) {
  sql.uses_latest_snapshot = true;
  return sql;
}

using RowVisitor = std::function<void(HeapTuple, TupleDesc)>;

// Runs a statement as the current user, in the current transaction.
void for_each_row(Sql sql, std::span<const Argument> arguments, const RowVisitor& on_row);

// Leaves `out` as it is for a NULL.
template <typename Column>
void read_column(HeapTuple tuple, TupleDesc shape, int number, Column& out) {
  bool is_null = false;
  const Datum datum = call([&] { return heap_getattr(tuple, number, shape, &is_null); });
  if (!is_null) read_datum(datum, TupleDescAttr(shape, number - 1)->atttypid, out);
}

// All that follow start a transaction if there is none.
template <typename... Arguments>
void visit_rows(Sql sql, const RowVisitor& on_row, const Arguments&... arguments) {
  in_transaction([&] {
    const std::array<Argument, sizeof...(Arguments)> values{Argument(arguments)...};
    for_each_row(sql, values, on_row);
  });
}

template <typename Row, typename Column>
Row row_of_member(Column Row::*);

// A struct for each row. The listed members get the columns, in order: query<&Lane::id, &Lane::scn>(sql, ...).
// It is static so that the struct may be private to the caller's file.
template <auto First, auto... Rest, typename... Arguments>
static auto query(Sql sql, const Arguments&... arguments) {
  std::vector<decltype(row_of_member(First))> rows;
  const auto read_row = [&](HeapTuple tuple, TupleDesc shape) {
    auto& row = rows.emplace_back();
    [[maybe_unused]] int number = 1;
    read_column(tuple, shape, 1, row.*First);
    (read_column(tuple, shape, ++number, row.*Rest), ...);
  };
  visit_rows(sql, read_row, arguments...);
  return rows;
}

// The same for the first row, if there is one.
template <auto... Members, typename... Arguments>
static auto query_row(Sql sql, const Arguments&... arguments) {
  auto rows = query<Members...>(sql, arguments...);
  return rows.empty() ? std::nullopt : std::optional(std::move(rows.front()));
}

// The first column of each row.
template <typename Column, typename... Arguments>
std::vector<Column> query_column(Sql sql, const Arguments&... arguments) {
  std::vector<Column> values;
  const auto read_value = [&](HeapTuple tuple, TupleDesc shape) {
    Column value{};
    read_column(tuple, shape, 1, value);
    values.push_back(std::move(value));
  };
  visit_rows(sql, read_value, arguments...);
  return values;
}

// The first column of the first row; an empty or zero value if there is no row.
template <typename Column, typename... Arguments>
Column query_value(Sql sql, const Arguments&... arguments) {
  std::vector<Column> values = query_column<Column>(sql, arguments...);
  return values.empty() ? Column{} : Column(std::move(values.front()));
}

template <typename... Arguments>
void execute(Sql sql, const Arguments&... arguments) {
  const auto ignore_row = [](HeapTuple, TupleDesc) {};
  visit_rows(sql, ignore_row, arguments...);
}

}  // namespace streams::pg
