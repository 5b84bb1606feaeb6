#include "pg/server.h"

#include "pg/function.h"

namespace streams::runtime {

// Waiting for workers must see their commits, also in a transaction whose own snapshot is fixed.
STREAMS_FUNCTION(as_of_now) {
  const std::string sql(pg::text_argument(fcinfo, 0));
  return pg::call([&] {
    MemoryContext caller = CurrentMemoryContext;
    SPI_connect();
    SPI_execute_snapshot(SPI_prepare(sql.c_str(), 0, nullptr), nullptr, nullptr, GetLatestSnapshot(), InvalidSnapshot,
                         true, false, 1);
    const char* value = SPI_processed > 0 ? SPI_getvalue(SPI_tuptable->vals[0], SPI_tuptable->tupdesc, 1) : nullptr;
    fcinfo->isnull = value == nullptr;
    MemoryContextSwitchTo(caller);
    const Datum result = value == nullptr ? 0 : CStringGetTextDatum(value);
    SPI_finish();
    return result;
  });
}

}  // namespace streams::runtime
