#include "pg/server.h"

#include "apply/mapping/row_order.h"

#include "pg/commands.h"
#include "pg/unique_keys.h"

namespace streams::apply {

bool equals_bytewise(const FormData_pg_attribute& attribute) {
  constexpr auto kTypes = std::to_array<Oid>({BOOLOID, INT2OID, INT4OID, INT8OID, OIDOID, UUIDOID, DATEOID,
                                              TIMESTAMPOID, TIMESTAMPTZOID, BYTEAOID, TEXTOID, VARCHAROID});
  return std::ranges::count(kTypes, getBaseType(attribute.atttypid)) > 0 &&
         (!OidIsValid(attribute.attcollation) || get_collation_isdeterministic(attribute.attcollation));
}

bool has_default_equality(Relation table, Relation index, int place) {
  const Oid collation = index->rd_indcollation[place];
  if (OidIsValid(collation) && !get_collation_isdeterministic(collation)) return false;
  const Oid indexed_type = index->rd_opcintype[place];
  const Oid type = TupleDescAttr(RelationGetDescr(table), index->rd_index->indkey.values[place] - 1)->atttypid;
  return get_opfamily_member(index->rd_opfamily[place], indexed_type, indexed_type, BTEqualStrategyNumber) ==
         lookup_type_cache(type, TYPECACHE_EQ_OPR)->eq_opr;
}

RowTies ties_by_index(Relation table, Relation index, std::span<const int> key_attributes) {
  const FormData_pg_index& definition = *index->rd_index;
  if (definition.indisexclusion || !definition.indimmediate) return RowTies::Any;
  if (!definition.indisunique) return RowTies::None;
  const auto is_indexed = [&](int attribute) {
    const AttrNumber* numbers = definition.indkey.values;
    const auto place = static_cast<int>(std::find(numbers, numbers + definition.indnkeyatts, attribute + 1) - numbers);
    return place < definition.indnkeyatts && has_default_equality(table, index, place);
  };
  if (!key_attributes.empty() && std::ranges::all_of(key_attributes, is_indexed)) return RowTies::None;
  return index->rd_rel->relam == BTREE_AM_OID ? RowTies::UniqueValues : RowTies::Any;
}

RowTies ties_of_rows(Relation table, std::span<const int> key_attributes) {
  RowTies ties = RowTies::None;
  std::vector<Oid> untied;
  for (const Oid id : pg::oids_in(pg::call([&] { return RelationGetIndexList(table); }))) {
    const RowTies by_index = pg::call([&] {
      Relation index = index_open(id, RowExclusiveLock);
      const RowTies found = ties_by_index(table, index, key_attributes);
      index_close(index, RowExclusiveLock);
      return found;
    });
    ties = std::max(ties, by_index);
    if (by_index == RowTies::None) untied.push_back(id);
  }
  if (ties != RowTies::UniqueValues) return ties;
  // The index that finds the rows must tell apart all that the key does.
  const std::optional<pg::UniqueKey> finding = pg::unique_key_within(table, key_attributes);
  return finding && std::ranges::count(untied, finding->index) > 0 ? ties : RowTies::Any;
}

}  // namespace streams::apply
