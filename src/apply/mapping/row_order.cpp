#include "pg/server.h"

#include "apply/mapping/row_order.h"

namespace streams::apply {
namespace {

// Not so for numeric, where 1.0 equals 1.00, or for citext.
bool equals_bytewise(const FormData_pg_attribute& attribute) {
  constexpr auto kTypes = std::to_array<Oid>({BOOLOID, INT2OID, INT4OID, INT8OID, OIDOID, UUIDOID, DATEOID,
                                              TIMESTAMPOID, TIMESTAMPTZOID, BYTEAOID, TEXTOID, VARCHAROID});
  return std::ranges::count(kTypes, getBaseType(attribute.atttypid)) > 0 &&
         (!OidIsValid(attribute.attcollation) || get_collation_isdeterministic(attribute.attcollation));
}

bool is_kept_by_key(Relation table, Relation index, const TablePlan& plan) {
  const FormData_pg_index& definition = *index->rd_index;
  if (definition.indisexclusion || !definition.indimmediate) return false;
  for (int i = 0; definition.indisunique && i < std::ssize(plan.columns); ++i) {
    if (!plan.columns[i].is_key) continue;
    const AttrNumber* numbers = definition.indkey.values;
    const auto place = static_cast<int>(std::find(numbers, numbers + definition.indnkeyatts, i + 1) - numbers);
    if (place == definition.indnkeyatts || !has_default_equality(table, index, place)) return false;
  }
  return true;
}

}  // namespace

bool has_default_equality(Relation table, Relation index, int place) {
  const Oid collation = index->rd_indcollation[place];
  if (OidIsValid(collation) && !get_collation_isdeterministic(collation)) return false;
  const Oid indexed_type = index->rd_opcintype[place];
  const Oid type = TupleDescAttr(RelationGetDescr(table), index->rd_index->indkey.values[place] - 1)->atttypid;
  return get_opfamily_member(index->rd_opfamily[place], indexed_type, indexed_type, BTEqualStrategyNumber) ==
         lookup_type_cache(type, TYPECACHE_EQ_OPR)->eq_opr;
}

bool are_rows_independent(Relation table, const TablePlan& plan) {
  const bool has_key = std::ranges::any_of(plan.columns, &TablePlan::Column::is_key);
  return pg::call([&] {
    for (int i = 0; i < std::ssize(plan.columns); ++i) {
      const TablePlan::Column& column = plan.columns[i];
      if (!column.is_key) continue;
      if (!column.reader.is_lossless() || !equals_bytewise(*TupleDescAttr(RelationGetDescr(table), i))) return false;
    }
    const List* indexes = RelationGetIndexList(table);
    bool is_independent = true;
    for (int i = 0; i < list_length(indexes) && is_independent; ++i) {
      Relation index = index_open(list_nth_oid(indexes, i), RowExclusiveLock);
      is_independent = is_kept_by_key(table, index, plan) && (has_key || !index->rd_index->indisunique);
      index_close(index, RowExclusiveLock);
    }
    return is_independent;
  });
}

bool draws_from_sequence(const TablePlan& plan) {
  return std::ranges::any_of(plan.columns, [](const TablePlan::Column& column) {
    return pg::call([&] { return contain_volatile_functions(reinterpret_cast<Node*>(column.default_value)); });
  });
}

}  // namespace streams::apply
