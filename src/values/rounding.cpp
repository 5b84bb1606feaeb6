#include "pg/server.h"

#include "values/rounding.h"

#include "values/text.h"

namespace streams::values {
namespace {

// An integer's input refuses by itself what does not fit.
Oid exact_type_for(Oid type, std::int32_t modifier) {
  switch (type) {
    case FLOAT4OID:
    case FLOAT8OID:
      return NUMERICOID;
    case DATEOID:
      return TIMESTAMPOID;
    case NUMERICOID:
    case TIMESTAMPOID:
    case TIMESTAMPTZOID:
    case TIMEOID:
    case TIMETZOID:
    case INTERVALOID:
      return modifier != -1 ? type : InvalidOid;
    default:
      return InvalidOid;
  }
}

}  // namespace

Oid type_for_rounding_check(const format::Column& source, Oid type, std::int32_t modifier) {
  if (type == MONEYOID) return source.type.name == "numeric" || source.type.name.starts_with("float") ? NUMERICOID : 0;
  const Oid element = get_element_type(type);
  const Oid exact = exact_type_for(OidIsValid(element) ? element : type, modifier);
  if (!OidIsValid(exact)) return InvalidOid;
  HeapTuple row = SearchSysCacheCopy1(TYPEOID, ObjectIdGetDatum(type));
  const bool is_same_type = source.type.name == NameStr(reinterpret_cast<Form_pg_type>(GETSTRUCT(row))->typname);
  if (is_same_type && modifier == source.type_modifier) return InvalidOid;
  return OidIsValid(element) ? get_array_type(exact) : exact;
}

void refuse_if_rounded(char* sent, Datum stored, Oid type, Oid exact_type, const char* column) {
  char* kept =
      type == MONEYOID ? write_text(DirectFunctionCall1(cash_numeric, stored), NUMERICOID) : write_text(stored, type);
  FmgrInfo* equals = &lookup_type_cache(exact_type, TYPECACHE_EQ_OPR_FINFO)->eq_opr_finfo;
  if (DatumGetBool(FunctionCall2(equals, read_text(sent, exact_type, -1), read_text(kept, exact_type, -1)))) return;
  ereport(ERROR, errcode(ERRCODE_DATA_EXCEPTION),
          errmsg("column \"%s\" would round the source's value %.200s to %.200s", column, sent, kept),
          errhint("Give the column the source's type, and try again. To round on purpose, use a transformation."));
}

}  // namespace streams::values
