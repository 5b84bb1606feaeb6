// One statement over a link, for the install script.
#include "pg/server.h"

#include "link/connection.h"
#include "pg/function.h"

namespace streams::link {
namespace {

// For (server, role, sql, VARIADIC parameters): the first value of the result.
Datum first_value(FunctionCallInfo fcinfo, Connection connection) {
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
  const auto rows = connection.query(std::string(pg::text_argument(fcinfo, 2)).c_str(), parameters);
  return pg::result(fcinfo, rows.empty() || rows.front().empty() ? std::nullopt : rows.front().front());
}

}  // namespace

// The caller may hold locks that the far end's own call over a link waits for, and no server would see that deadlock.
// So a wait for a lock counts as silence.
STREAMS_FUNCTION(query_link) {
  return first_value(fcinfo, {options_of(PG_GETARG_OID(0), PG_GETARG_OID(1)), "pg_streams", Patience::WhileBusy});
}

STREAMS_FUNCTION(probe_link) {
  return first_value(fcinfo, {options_of(PG_GETARG_OID(0), PG_GETARG_OID(1)), "pg_streams", std::chrono::seconds(2)});
}

}  // namespace streams::link
