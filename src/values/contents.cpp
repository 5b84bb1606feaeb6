#include "pg/server.h"

#include "values/contents.h"

#include "values/references.h"

namespace streams::values {
namespace {

unsigned contents_of_attributes(Oid composite) {
  TupleDesc shape = lookup_rowtype_tupdesc(composite, -1);
  unsigned contents = 0;
  for (int i = 0; i < shape->natts; ++i) {
    const FormData_pg_attribute& attribute = *TupleDescAttr(shape, i);
    if (!attribute.attisdropped) contents |= contents_of(attribute.atttypid);
  }
  ReleaseTupleDesc(shape);
  return contents;
}

TupleDesc shape_of(HeapTupleHeader row) {
  return lookup_rowtype_tupdesc_copy(HeapTupleHeaderGetTypeId(row), HeapTupleHeaderGetTypMod(row));
}

}  // namespace

unsigned contents_of(Oid type) {
  if (type == MONEYOID) return kMoney;
  if (type == INTERVALOID) return kInterval;
  if (type == XMLOID || type == TSQUERYOID) return kLossyText;
  if (is_reference(type)) return kReference;
  const TypeCacheEntry* entry = lookup_type_cache(type, 0);
  switch (entry->typtype) {
    case TYPTYPE_DOMAIN:
      return kDomain | contents_of(getBaseType(type));
    case TYPTYPE_COMPOSITE:
      return kComposite | contents_of_attributes(type);
    case TYPTYPE_RANGE:
      return contents_of(get_range_subtype(type));
    case TYPTYPE_MULTIRANGE:
      return contents_of(get_multirange_range(type));
    default:
      return IsTrueArrayType(entry) ? contents_of(entry->typelem) : 0;
  }
}

Attributes::Attributes(TupleDesc its_shape)
    : shape(its_shape),
      values(static_cast<Datum*>(palloc0(shape->natts * (sizeof(Datum) + sizeof(bool))))),
      nulls(reinterpret_cast<bool*>(values + shape->natts)) {
  std::fill_n(nulls, shape->natts, true);
}

Attributes::Attributes(Datum composite) : Attributes(shape_of(DatumGetHeapTupleHeader(composite))) {
  HeapTupleData tuple{};
  tuple.t_data = DatumGetHeapTupleHeader(composite);
  tuple.t_len = HeapTupleHeaderGetDatumLength(tuple.t_data);
  heap_deform_tuple(&tuple, shape, values, nulls);
}

void for_each_part(Datum value, Oid type, unsigned wanted, const std::function<void(Datum, Oid)>& visit) {
  if ((contents_of(type) & wanted) == 0) return;
  visit(value, type);
  const Oid base = getBaseType(type);
  if (base != type) return for_each_part(value, base, wanted, visit);
  if (const Oid element_type = get_element_type(type); OidIsValid(element_type)) {
    ArrayIterator elements = array_create_iterator(DatumGetArrayTypeP(value), 0, nullptr);
    Datum element = 0;
    for (bool is_null = false; array_iterate(elements, &element, &is_null);) {
      if (!is_null) for_each_part(element, element_type, wanted, visit);
    }
  } else if (get_typtype(type) == TYPTYPE_COMPOSITE) {
    const Attributes row(value);
    for (int i = 0; i < row.shape->natts; ++i) {
      if (!row.nulls[i] && !row.is_dropped(i)) for_each_part(row.values[i], row.type(i), wanted, visit);
    }
  }
}

}  // namespace streams::values
