#include "pg/server.h"

#include "apply/settings/table_settings.h"

#include "pg/catalog_access.h"
#include "pg/function.h"
#include "pg/names.h"
#include "apply/queries.h"
#include "stamps/rule.h"

namespace streams::apply {
namespace {

ConflictList::Method method_named(const std::string& name) {
  using enum ConflictList::Method;
  static const std::map<std::string, ConflictList::Method> methods{
      {"OVERWRITE", Overwrite}, {"DISCARD", Discard}, {"MAXIMUM", Maximum}, {"MINIMUM", Minimum}, {"DELTA", Delta}};
  return methods.at(name);
}

}  // namespace

int attribute_named(Relation table, const std::string& name) {
  return pg::call([&] { return attnameAttNum(table, name.c_str(), false); }) - 1;
}

TableSettings::TableSettings(Relation table) {
  const format::TableName name = pg::name_of_table(RelationGetRelid(table));
  // A delete has its own stamp there, and not its row's.
  ignored_on_delete.insert(attribute_named(table, std::string(stamps::kStampColumn)));
  pg::with_catalog_rights([&] {
    key_columns = queries::key_columns(name);
    for (const auto& [column, on_update, on_delete] : queries::compared_columns(name)) {
      if (!on_update) ignored_on_update.insert(attribute_named(table, column));
      if (!on_delete) ignored_on_delete.insert(attribute_named(table, column));
    }
    for (const auto& [resolution, method, column] : queries::conflict_columns(name)) {
      if (conflict_lists.empty() || conflict_lists.back().resolution_column != resolution) {
        conflict_lists.push_back({method_named(method), method, resolution, attribute_named(table, resolution), {}});
      }
      if (const int attribute = attribute_named(table, column); attribute >= 0) {
        conflict_lists.back().attributes.push_back(attribute);
      }
    }
  });
}

STREAMS_FUNCTION(invalidate_table_plans) {
  pg::call([&] { CacheInvalidateRelcacheByRelid(PG_GETARG_OID(0)); });
  return pg::kVoid;
}

STREAMS_FUNCTION(type_has_order) {
  return pg::result(
      fcinfo, pg::call([&] { return OidIsValid(lookup_type_cache(PG_GETARG_OID(0), TYPECACHE_CMP_PROC)->cmp_proc); }));
}

}  // namespace streams::apply
