// Transactions and SQL from C++.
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

// Runs a statement as the current user and passes each row on. `sql` must be a literal: its address names the plan.
void for_each_row(const char* sql, std::span<const Argument> arguments,
                  const std::function<void(HeapTuple, TupleDesc)>& on_row);

template <typename Column>
void read_column(HeapTuple tuple, TupleDesc shape, int number, Column& out) {
  bool is_null = false;
  const Datum datum = call([&] { return heap_getattr(tuple, number, shape, &is_null); });
  if (!is_null) read_datum(datum, TupleDescAttr(shape, number - 1)->atttypid, out);
}

// The rows of a statement, as tuples of the given types. Starts a transaction if there is none.
template <typename... Columns, typename... Arguments>
std::vector<std::tuple<Columns...>> query(const char* sql, const Arguments&... arguments) {
  std::vector<std::tuple<Columns...>> rows;
  in_transaction([&] {
    const std::array<Argument, sizeof...(Arguments)> values{Argument(arguments)...};
    for_each_row(sql, values, [&]([[maybe_unused]] HeapTuple tuple, [[maybe_unused]] TupleDesc shape) {
      [[maybe_unused]] int number = 0;
      std::apply([&](auto&... columns) { (read_column(tuple, shape, ++number, columns), ...); }, rows.emplace_back());
    });
  });
  return rows;
}

// The first column of the first row; an empty or zero value if there is no row.
template <typename Column, typename... Arguments>
Column query_value(const char* sql, const Arguments&... arguments) {
  auto rows = query<Column>(sql, arguments...);
  return rows.empty() ? Column{} : std::move(std::get<0>(rows.front()));
}

template <typename... Arguments>
void execute(const char* sql, const Arguments&... arguments) {
  query<>(sql, arguments...);
}

}  // namespace streams::pg
