#include "pg/server.h"

#include "pg/function.h"
#include "pg/identity.h"

namespace streams::admin {

// The schemas that a search_path means for a role, in order.
STREAMS_FUNCTION(path_schemas) {
  const std::string search_path(pg::text_argument(fcinfo, 1));
  const List* schemas = NIL;
  pg::run_as(PG_GETARG_OID(0), [&] {
    pg::set_in_scope("search_path", search_path.c_str());
    schemas = pg::call([] { return fetch_search_path(false); });
  });
  pg::ResultSet result(fcinfo);
  for (int i = 0; i < list_length(schemas); ++i) result.add({list_nth_oid(schemas, i), i});
  return pg::kVoid;
}

}  // namespace streams::admin
