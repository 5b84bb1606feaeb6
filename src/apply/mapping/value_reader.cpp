#include "pg/server.h"

#include "apply/mapping/value_reader.h"

#include "pg/types.h"
#include "values/contents.h"
#include "values/rounding.h"
#include "values/text.h"

namespace streams::apply {
namespace {

// A row is formed in one allocation, which two such values could outgrow; a pointer to each keeps it small.
constexpr std::size_t kIndirectBytes = std::size_t{16} << 20U;

[[noreturn]] void refuse_damaged_value() {
  ereport(ERROR, errcode(ERRCODE_INVALID_BINARY_REPRESENTATION),
          errmsg("damaged batch: a value does not fit its type"));
  pg_unreachable();
}

bool takes_any_bits(Oid type) {
  return type == INT2OID || type == INT4OID || type == INT8OID || type == FLOAT4OID || type == FLOAT8OID;
}

// Receive and input functions expect a zero byte at the end.
char* terminated(const format::Value& value) {
  if (value.has_headroom) return const_cast<char*>(value.data);
  auto* copy = static_cast<char*>(palloc(value.size + 1));
  std::memcpy(copy, value.data, value.size);
  copy[value.size] = '\0';
  return copy;
}

}  // namespace

void ValueReader::initialize(const format::Column& source, int source_encoding, const FormData_pg_attribute& column,
                             MemoryContext lasting) {
  lasting_ = lasting;
  encoding_ = source_encoding;
  length_ = column.attlen;
  modifier_ = column.atttypmod;
  const Oid type = getBaseTypeAndTypmod(column.atttypid, &modifier_);
  type_ = column.atttypid;
  base_type_ = type;
  is_by_value_ = column.attbyval;
  has_checks_ = (values::contents_of(type_) & (values::kDomain | values::kComposite)) != 0;
  meaning_ = values::MeaningCheck(source, column);
  exact_type_ = values::type_for_rounding_check(source, type, modifier_);
  column_name_ = column.attname;
  Oid function = InvalidOid;
  Oid argument = InvalidOid;
  getTypeInputInfo(type, &function, &argument);
  fmgr_info_cxt(function, &input_, lasting);
  if (!source.is_binary) return;

  source_type_ = pg::binary_type_of(source);
  getTypeBinaryInputInfo(source_type_, &function, &receive_argument_);
  fmgr_info_cxt(function, &receive_, lasting);
  if (source_type_ != type) {
    bool is_varlena = false;
    getTypeOutputInfo(source_type_, &function, &is_varlena);
    fmgr_info_cxt(function, &output_, lasting);
    route_ = Route::BinaryThenText;
    return;
  }
  is_bytea_ = type == BYTEAOID;
  const bool is_same_text = encoding_ == GetDatabaseEncoding();
  is_lossless_ = is_same_text && !has_checks_ && (modifier_ == -1 || modifier_ == source.type_modifier);
  if (takes_any_bits(type) && column.attbyval) {
    route_ = Route::Number;
  } else if ((type == TIMESTAMPOID || type == TIMESTAMPTZOID) && modifier_ == -1 && column.attbyval) {
    route_ = Route::Timestamp;
  } else if (is_bytea_ || (is_same_text && (type == TEXTOID || (type == VARCHAROID && modifier_ == -1)))) {
    route_ = Route::String;
  } else {
    route_ = Route::Binary;
  }
}

Datum ValueReader::read_string(const format::Value& value) {
  if (!is_bytea_) pg_verify_mbstr(encoding_, value.data, static_cast<int>(value.size), false);
  if (!value.has_headroom) return PointerGetDatum(cstring_to_text_with_len(value.data, static_cast<int>(value.size)));
  if (value.size > MaxAllocSize - VARHDRSZ) refuse_damaged_value();
  auto* whole = reinterpret_cast<varlena*>(const_cast<char*>(value.data) - VARHDRSZ);
  SET_VARSIZE(whole, VARHDRSZ + value.size);
  if (value.size < kIndirectBytes) return PointerGetDatum(whole);
  const varatt_indirect indirect{whole};
  auto* pointer = static_cast<varlena*>(palloc(INDIRECT_POINTER_SIZE));
  SET_VARTAG_EXTERNAL(pointer, VARTAG_INDIRECT);
  std::memcpy(VARDATA_EXTERNAL(pointer), &indirect, sizeof indirect);
  return PointerGetDatum(pointer);
}

Datum ValueReader::receive(const format::Value& value, std::int32_t modifier) {
  StringInfoData bytes{terminated(value), static_cast<int>(value.size), static_cast<int>(value.size) + 1, 0};
  const Datum datum = ReceiveFunctionCall(&receive_, &bytes, receive_argument_, modifier);
  if (bytes.cursor != bytes.len) refuse_damaged_value();
  return datum;
}

Datum ValueReader::read_unchecked(const format::Value& value, bool* is_null) {
  *is_null = value.state != format::Value::State::Present;
  if (*is_null) return 0;
  Datum datum = 0;
  if (route_ == Route::Number || route_ == Route::Timestamp) {
    if (value.size != static_cast<std::uint32_t>(length_)) refuse_damaged_value();
    std::uint64_t bits = 0;
    std::memcpy(&bits, value.data, value.size);
    datum = Int64GetDatum(static_cast<std::int64_t>(pg_ntoh64(bits)) >> (64 - 8 * length_));
    // The server's function works out the date, only to check its range. It still judges what is outside of it.
    if (route_ == Route::Timestamp && !IS_VALID_TIMESTAMP(DatumGetTimestamp(datum))) datum = receive(value, modifier_);
  } else if (route_ == Route::String) {
    datum = read_string(value);
  } else if (route_ == Route::Binary) {
    datum = receive(value, modifier_);
  } else if (route_ == Route::BinaryThenText) {
    const Datum sent = receive(value, -1);
    meaning_.check_sent(sent, source_type_);
    datum = values::read_text(OutputFunctionCall(&output_, sent), base_type_, modifier_, &input_);
  } else {
    char* text = pg_any_to_server(terminated(value), static_cast<int>(value.size), encoding_);
    datum = values::read_text(text, base_type_, modifier_, &input_);
  }
  meaning_.check(datum, base_type_);
  return datum;
}

void ValueReader::refuse_if_rounded(const format::Value& value, Datum datum) {
  if (value.state != format::Value::State::Present) return;
  char* sent = route_ == Route::Text ? pg_any_to_server(terminated(value), static_cast<int>(value.size), encoding_)
                                     : values::write_text(receive(value, -1), source_type_);
  values::refuse_if_rounded(sent, datum, base_type_, exact_type_, NameStr(column_name_));
}

bool ValueReader::is_same(NullableDatum one, NullableDatum other) const {
  if (one.isnull || other.isnull) return one.isnull == other.isnull;
  return datum_image_eq(one.value, other.value, is_by_value_, length_);
}

}  // namespace streams::apply
