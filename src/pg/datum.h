// C++ values as datums, and back.
#pragma once

#include "pg/guard.h"

namespace streams::pg {

// Marks a string as bytea rather than text.
struct Bytes {
  std::string_view bytes;
};

struct Time {
  TimestampTz microseconds;
};

struct Argument {
  Argument(bool flag) : type(BOOLOID), value(BoolGetDatum(flag)) {}
  Argument(std::int32_t number) : type(INT4OID), value(Int32GetDatum(number)) {}
  Argument(Oid oid) : type(OIDOID), value(ObjectIdGetDatum(oid)) {}
  Argument(std::int64_t number) : type(INT8OID), value(Int64GetDatum(number)) {}
  Argument(std::uint64_t number) : Argument(static_cast<std::int64_t>(number)) {}
  Argument(double number) : type(FLOAT8OID), value(Float8GetDatum(number)) {}
  // Zero is no SCN and no time, so both become NULL.
  Argument(Scn scn) : type(LSNOID), value(LSNGetDatum(raw(scn))), is_null(scn == kNoScn) {}
  Argument(Time time)
      : type(TIMESTAMPTZOID), value(TimestampTzGetDatum(time.microseconds)), is_null(time.microseconds == 0) {}
  // These copy into the current memory context.
  Argument(std::string_view text);
  Argument(const std::string& text) : Argument(std::string_view(text)) {}
  Argument(const char* text) : Argument(std::string_view(text)) {}
  Argument(Bytes bytes) : Argument(bytes.bytes) { type = BYTEAOID; }
  // An array of one dimension.
  template <typename Element>
  Argument(std::span<const Element> elements) : Argument(Element{}) {
    std::vector<Datum> datums;
    datums.reserve(elements.size());
    for (const Element& element : elements) datums.push_back(Argument(element).value);
    become_array(datums);
  }
  template <typename Element>
  Argument(const std::vector<Element>& elements) : Argument(std::span<const Element>(elements)) {}
  template <typename Present>
  Argument(const std::optional<Present>& maybe) : Argument(maybe.value_or(Present{})) {
    is_null = is_null || !maybe;
  }

  Oid type;
  Datum value;
  bool is_null = false;

 private:
  void become_array(std::span<Datum> elements);
};

// The bytes of a text or bytea datum, detoasted into the current memory context if need be.
std::string_view bytes_of(Datum datum);

// The type's text of a value, in the current memory context.
const char* text_of(Datum datum, Oid type);

// Reads a datum of the matching SQL type; any type can be read as a string. NULL gives an empty or zero value.
void read_datum(Datum datum, Oid type, std::string& out);
// A text[] with no NULL in it.
void read_datum(Datum datum, Oid type, std::vector<std::string>& out);
inline void read_datum(Datum datum, Oid /*type*/, bool& out) { out = DatumGetBool(datum); }
inline void read_datum(Datum datum, Oid /*type*/, std::int32_t& out) { out = DatumGetInt32(datum); }
inline void read_datum(Datum datum, Oid /*type*/, Oid& out) { out = DatumGetObjectId(datum); }
inline void read_datum(Datum datum, Oid /*type*/, std::int64_t& out) { out = DatumGetInt64(datum); }
inline void read_datum(Datum datum, Oid /*type*/, std::uint64_t& out) { out = DatumGetUInt64(datum); }
inline void read_datum(Datum datum, Oid /*type*/, double& out) { out = DatumGetFloat8(datum); }
inline void read_datum(Datum datum, Oid /*type*/, Scn& out) { out = Scn{DatumGetLSN(datum)}; }
inline void read_datum(Datum datum, Oid /*type*/, Time& out) { out.microseconds = DatumGetTimestampTz(datum); }
template <typename Present>
void read_datum(Datum datum, Oid type, std::optional<Present>& out) {
  read_datum(datum, type, out.emplace());
}

}  // namespace streams::pg
