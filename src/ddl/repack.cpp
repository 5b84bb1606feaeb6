#include "pg/server.h"

#include "ddl/repack.h"

#include "pg/function.h"

namespace streams::ddl {
namespace {

Oid extension() { return get_extension_oid("pg_repack", true); }

// The copy is named after the OID of the index that it will replace.
bool is_copy_of_index(Oid table, std::string_view name) {
  constexpr std::string_view kPrefix = "index_";
  if (!name.starts_with(kPrefix)) return false;
  Oid original = InvalidOid;
  const char* end = name.data() + name.size();
  return std::from_chars(name.data() + kPrefix.size(), end, original).ptr == end &&
         IndexGetRelation(original, true) == table;
}

}  // namespace

bool is_work_schema(Oid schema) {
  if (!OidIsValid(schema) || schema != get_namespace_oid("repack", true)) return false;
  const Oid owner = getExtensionOfObject(NamespaceRelationId, schema);
  return OidIsValid(owner) && owner == extension();
}

bool is_work_on_table(Oid table, const char* name) {
  return OidIsValid(table) && (std::string_view(name) == "repack_trigger" || is_copy_of_index(table, name)) &&
         OidIsValid(extension());
}

STREAMS_FUNCTION(is_repack_schema) {
  PG_RETURN_BOOL(pg::call([&] { return is_work_schema(PG_GETARG_OID(0)); }));
}

STREAMS_FUNCTION(is_repack_work_on_table) {
  PG_RETURN_BOOL(pg::call([&] { return is_work_on_table(PG_GETARG_OID(0), NameStr(*PG_GETARG_NAME(1))); }));
}

}  // namespace streams::ddl
