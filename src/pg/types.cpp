#include "pg/server.h"

#include "pg/types.h"

namespace streams::pg {
namespace {

// Only these have a binary form that means the same on every server. Others hold OIDs, or differ between versions.
constexpr auto kBinaryTypes = std::to_array<Oid>({
    NAMEOID,   NUMERICOID,   INTERVALOID,  TIMETZOID,   UUIDOID,    JSONBOID,     BITOID,       VARBITOID,  INETOID,
    CIDROID,   MACADDROID,   MACADDR8OID,  POINTOID,    LSEGOID,    BOXOID,       PATHOID,      POLYGONOID, LINEOID,
    CIRCLEOID, INT4RANGEOID, INT8RANGEOID, NUMRANGEOID, TSRANGEOID, TSTZRANGEOID, DATERANGEOID,
});
constexpr auto kNumberTypes =
    std::to_array<Oid>({BOOLOID, CHAROID, INT2OID, INT4OID, INT8OID, OIDOID, FLOAT4OID, FLOAT8OID, MONEYOID, DATEOID,
                        TIMEOID, TIMESTAMPOID, TIMESTAMPTZOID, PG_LSNOID});
constexpr auto kStringTypes = std::to_array<Oid>({TEXTOID, VARCHAROID, BPCHAROID, BYTEAOID, JSONOID});

bool is_among(Oid type, std::span<const Oid> types) { return std::ranges::find(types, type) != types.end(); }

}  // namespace

WireForm wire_form_of(Oid type) {
  if (is_among(type, kNumberTypes)) return get_typbyval(type) ? WireForm::Number : WireForm::Binary;
  if (is_among(type, kStringTypes)) return WireForm::String;
  if (is_among(type, kBinaryTypes)) return WireForm::Binary;
  const Oid element = get_element_type(type);
  const bool is_binary_array =
      OidIsValid(element) && get_array_type(element) == type &&
      (is_among(element, kNumberTypes) || is_among(element, kStringTypes) || is_among(element, kBinaryTypes));
  return is_binary_array ? WireForm::Binary : WireForm::Text;
}

Oid binary_type_of(const format::Column& column) {
  const Oid type = GetSysCacheOid2(TYPENAMENSP, Anum_pg_type_oid, CStringGetDatum(column.type.name.c_str()),
                                   ObjectIdGetDatum(PG_CATALOG_NAMESPACE));
  if (!OidIsValid(type) || wire_form_of(type) == WireForm::Text) {
    ereport(ERROR, errcode(ERRCODE_INVALID_BINARY_REPRESENTATION),
            errmsg("damaged batch: a column's type has no binary form"));
  }
  return type;
}

}  // namespace streams::pg
