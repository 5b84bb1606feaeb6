#include "pg/server.h"

#include "stamps/amount.h"

extern "C" {
#include "utils/numeric.h"
}

namespace streams::stamps {

std::optional<Amount> Amount::of(NullableDatum value, const FormData_pg_attribute& column) {
  if (value.isnull) return std::nullopt;
  return Amount{pg::call([&] {
    const Oid type = getBaseType(column.atttypid);
    if (type == NUMERICOID) return PointerGetDatum(PG_DETOAST_DATUM_COPY(value.value));
    return DirectFunctionCall1(type == INT2OID   ? int2_numeric
                               : type == INT4OID ? int4_numeric
                                                 : int8_numeric,
                               value.value);
  })};
}

NullableDatum Amount::as_value(const std::optional<Amount>& amount, const FormData_pg_attribute& column) {
  if (!amount) return {0, true};
  const Datum number = amount->numeric;
  return {pg::call([&] {
            std::int32_t modifier = column.atttypmod;
            const Oid type = getBaseTypeAndTypmod(column.atttypid, &modifier);
            if (type == NUMERICOID) return DirectFunctionCall2(::numeric, number, Int32GetDatum(modifier));
            return DirectFunctionCall1(type == INT2OID   ? numeric_int2
                                       : type == INT4OID ? numeric_int4
                                                         : numeric_int8,
                                       number);
          }),
          false};
}

Amount Amount::operator+(Amount other) const {
  return {pg::call([&] { return DirectFunctionCall2(numeric_add, numeric, other.numeric); })};
}

Amount Amount::operator-(Amount other) const {
  return {pg::call([&] { return DirectFunctionCall2(numeric_sub, numeric, other.numeric); })};
}

bool Amount::is_finite() const {
  return pg::call(
      [&] { return !numeric_is_nan(DatumGetNumeric(numeric)) && !numeric_is_inf(DatumGetNumeric(numeric)); });
}

}  // namespace streams::stamps
