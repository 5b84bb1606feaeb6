#include "pg/server.h"

#include "values/rounding.h"

#include "values/text.h"

namespace streams::values {
namespace {

constexpr auto kIntegers = std::to_array<Oid>({INT2OID, INT4OID, INT8OID});
constexpr auto kFractions = std::to_array<Oid>({FLOAT4OID, FLOAT8OID, NUMERICOID});
constexpr auto kTimes = std::to_array<Oid>({DATEOID, TIMEOID, TIMETZOID, TIMESTAMPOID, TIMESTAMPTZOID, INTERVALOID});

bool is_one_of(std::span<const Oid> types, Oid type) { return std::ranges::count(types, type) > 0; }

}  // namespace

// An integer's input refuses by itself what does not fit.
bool may_round(Oid source_type, std::int32_t source_modifier, Oid type, std::int32_t modifier) {
  if (type == source_type && (modifier == -1 || modifier == source_modifier)) return false;
  if (is_one_of(kFractions, type)) return is_one_of(kFractions, source_type) || is_one_of(kIntegers, source_type);
  return is_one_of(kTimes, type) && is_one_of(kTimes, source_type);
}

void refuse_if_rounded(Datum sent, Oid source_type, Datum stored, Oid type, const char* column) {
  const Oid common = is_one_of(kTimes, type) ? source_type : NUMERICOID;
  FmgrInfo* equals = &lookup_type_cache(common, TYPECACHE_EQ_OPR_FINFO)->eq_opr_finfo;
  char* sent_text = write_text(sent, source_type);
  char* stored_text = write_text(stored, type);
  if (DatumGetBool(FunctionCall2(equals, read_text(sent_text, common, -1), read_text(stored_text, common, -1)))) return;
  ereport(ERROR, errcode(ERRCODE_DATA_EXCEPTION),
          errmsg("column \"%s\" would round the source's value %s to %s", column, sent_text, stored_text),
          errhint("Give the column the source's type, and try again. To round on purpose, use a transformation."));
}

}  // namespace streams::values
