#include "pg/server.h"

#include "apply/mapping/partition_traits.h"

#include "apply/settings/table_settings.h"
#include "table_code/fire_once.h"
#include "table_code/reading_code.h"

namespace streams::apply {
namespace {

// The table of each.
std::map<Oid, Oid> unlike_partitions;

bool is_leaf_of(Oid partition, Oid table) {
  return pg::call([&] {
    return get_rel_relkind(partition) == RELKIND_RELATION && list_member_oid(get_partition_ancestors(partition), table);
  });
}

}  // namespace

PartitionTraits traits_of_partition(Relation partition, Relation table, std::span<const int> key_attributes) {
  std::vector<int> own_attributes;
  for (const int attribute : key_attributes) {
    const char* name = NameStr(TupleDescAttr(RelationGetDescr(table), attribute)->attname);
    own_attributes.push_back(attribute_named(partition, name));
  }
  return {ties_of_rows(partition, own_attributes),
          table_code::has_firing_trigger(partition, table_code::TriggerLevel::Row) ||
              table_code::has_check_that_reads_rows(partition)};
}

PartitionTraits traits_of_known_partitions(Relation table, const format::TableName& namesake,
                                           std::span<const int> key_attributes) {
  const Oid table_id = RelationGetRelid(table);
  std::vector<Oid> known{pg::call(
      [&] { return get_relname_relid(namesake.name.c_str(), get_namespace_oid(namesake.schema.c_str(), true)); })};
  for (const auto& [partition, its_table] : unlike_partitions) {
    if (its_table == table_id) known.push_back(partition);
  }
  PartitionTraits most;
  for (const Oid id : known) {
    if (!is_leaf_of(id, table_id)) continue;
    Relation partition = pg::call([&] { return try_table_open(id, RowExclusiveLock); });
    if (partition == nullptr) continue;
    const PartitionTraits traits = traits_of_partition(partition, table, key_attributes);
    most = {std::max(most.ties, traits.ties), most.may_observe || traits.may_observe};
    pg::call([&] { table_close(partition, RowExclusiveLock); });
  }
  return most;
}

void note_unlike_partition(Oid partition, Oid table) { unlike_partitions[partition] = table; }

Oid table_of_unlike_partition(Oid partition) {
  const auto entry = unlike_partitions.find(partition);
  return entry == unlike_partitions.end() ? InvalidOid : entry->second;
}

}  // namespace streams::apply
