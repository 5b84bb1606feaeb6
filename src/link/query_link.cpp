// One statement over a link, for the install script.
#include "pg/server.h"

#include "link/borrower.h"
#include "link/own_session.h"
#include "pg/function.h"
#include "link/joined_transaction.h"

namespace streams::link {
namespace {

// All these functions begin with (server, role, sql), and end with VARIADIC parameters.
std::string statement_of(FunctionCallInfo fcinfo) { return std::string(pg::text_argument(fcinfo, 2)); }

Session::Row parameters_of(FunctionCallInfo fcinfo) {
  Datum* elements = nullptr;
  bool* nulls = nullptr;
  int count = 0;
  pg::call([&] {
    deconstruct_array(PG_GETARG_ARRAYTYPE_P(PG_NARGS() - 1), TEXTOID, -1, false, TYPALIGN_INT, &elements, &nulls,
                      &count);
  });
  Session::Row parameters(count);
  for (int i = 0; i < count; ++i) {
    if (!nulls[i]) parameters[i] = pg::bytes_of(elements[i]);
  }
  return parameters;
}

template <typename Limit>
Datum run_statement(FunctionCallInfo fcinfo, Limit limit) {
  const Oid server = PG_GETARG_OID(0);
  const Oid role = PG_GETARG_OID(1);
  std::unique_ptr<Session> session;
  if (OidIsValid(server)) {
    session = std::make_unique<Connection>(options_of(server, role), "pg_streams", limit);
  } else {
    session = std::make_unique<OwnSession>(role);
  }
  return pg::result(fcinfo, first_value(session->query(statement_of(fcinfo).c_str(), parameters_of(fcinfo))));
}

}  // namespace

// The caller may hold locks that the far end's own call over a link waits for, and no server would see that deadlock.
// So a wait for a lock counts as silence.
STREAMS_FUNCTION(query_link) { return run_statement(fcinfo, Patience::WhileBusy); }

STREAMS_FUNCTION(probe_link) { return run_statement(fcinfo, pg::Milliseconds(2000)); }

STREAMS_FUNCTION(query_joined) {
  JoinedTransaction& far =
      JoinedTransaction::with(PG_GETARG_OID(0), PG_GETARG_OID(1), std::string(pg::text_argument(fcinfo, 3)));
  if (PG_GETARG_BOOL(4)) far.note_change();
  return pg::result(fcinfo, far.ask(statement_of(fcinfo), parameters_of(fcinfo)));
}

STREAMS_FUNCTION(query_bare) {
  Connection connection(options_of(PG_GETARG_OID(0), PG_GETARG_OID(1)), "pg_streams", Patience::WhileBusy);
  const std::string statement = Borrower(connection).ready(statement_of(fcinfo));
  if (const std::string snapshot(pg::text_argument(fcinfo, 3)); !snapshot.empty()) {
    connection.query("BEGIN ISOLATION LEVEL REPEATABLE READ");
    connection.query(
        cat("SET TRANSACTION SNAPSHOT ", pg::call([&] { return quote_literal_cstr(snapshot.c_str()); })).c_str());
  }
  return pg::result(fcinfo, first_value(connection.query(statement.c_str(), parameters_of(fcinfo))));
}

}  // namespace streams::link
