// Parsing and resolving the names that users pass to the administrative functions.
#include "pg/server.h"

#include "base/names.h"
#include "pg/function.h"
#include "pg/identity.h"

namespace streams::admin {
namespace {

// Where the search path finds the table, or else would create it.
Oid schema_on_path(const char* table) {
  return pg::call([&] {
    const Oid relation = RelnameGetRelid(table);
    if (OidIsValid(relation)) return get_rel_namespace(relation);
    const List* schemas = fetch_search_path(false);
    return schemas == NIL ? InvalidOid : linitial_oid(schemas);
  });
}

}  // namespace

STREAMS_FUNCTION(normalize_streams_name) {
  return pg::result(fcinfo, parse_streams_name(pg::text_argument(fcinfo, 0)));
}

STREAMS_FUNCTION(split_qualified_name) {
  const auto parts = parse_qualified_name(pg::text_argument(fcinfo, 0));
  if (!parts) PG_RETURN_NULL();
  return pg::record_result(fcinfo, {parts->owner, parts->name, parts->link});
}

// The role decides what "$user" means, and which schemas of the path count.
STREAMS_FUNCTION(find_schema_on_path) {
  const std::string table(pg::text_argument(fcinfo, 0));
  const std::string search_path(pg::text_argument(fcinfo, 2));
  Oid schema = InvalidOid;
  pg::run_as(PG_GETARG_OID(1), [&] {
    pg::set_in_scope("search_path", search_path.c_str());
    schema = schema_on_path(table.c_str());
  });
  const char* name = pg::call([&] { return get_namespace_name(schema); });
  if (name == nullptr) PG_RETURN_NULL();
  return pg::result(fcinfo, name);
}

}  // namespace streams::admin
