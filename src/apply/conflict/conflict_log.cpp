#include "pg/server.h"

#include "apply/conflict/conflict_log.h"

#include "pg/catalog_access.h"
#include "pg/names.h"
#include "apply/queries.h"

namespace streams::apply {
namespace {

constexpr std::int64_t kKeptResolutions = 100'000;
constexpr std::int64_t kResolutionsPerPurge = 100;

}  // namespace

void log_resolution(const WritePolicy& policy, const format::Transaction& transaction, Oid table, const ShownRow& key,
                    const Resolution& resolution) {
  const format::TableName name = pg::name_of_table(table);
  pg::with_catalog_rights([&] {
    const std::string key_values = key.as_json();
    const std::int64_t number =
        queries::add_conflict({policy.apply_id, policy.source_database, transaction, name, resolution.list->method_name,
                               resolution.list->resolution_column, resolution.winner, key_values, resolution.old_values,
                               resolution.new_values, resolution.local_values});
    if (number > kKeptResolutions && number % kResolutionsPerPurge == 0) {
      queries::purge_conflicts(number - kKeptResolutions);
    }
  });
}

}  // namespace streams::apply
