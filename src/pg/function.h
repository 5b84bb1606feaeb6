// SQL functions written in C++.
#pragma once

#include "pg/datum.h"

// Defines the SQL-callable symbol `name`. The body that follows has `fcinfo`, returns a Datum and may throw.
#define STREAMS_FUNCTION(name)                                             \
  static Datum name##_body(FunctionCallInfo fcinfo);                       \
  STREAMS_EXPORT const Pg_finfo_record* pg_finfo_##name() {                \
    static const Pg_finfo_record version = {1};                            \
    return &version;                                                       \
  }                                                                        \
  STREAMS_EXPORT Datum name(FunctionCallInfo fcinfo) {                     \
    return ::streams::pg::entry([fcinfo] { return name##_body(fcinfo); }); \
  }                                                                        \
  static Datum name##_body([[maybe_unused]] FunctionCallInfo fcinfo)

namespace streams::pg {

inline constexpr Datum kVoid = 0;

// A text or bytea argument that is not NULL.
inline std::string_view text_argument(FunctionCallInfo fcinfo, int index) { return bytes_of(PG_GETARG_DATUM(index)); }

inline Datum result(FunctionCallInfo fcinfo, const Argument& value) {
  fcinfo->isnull = value.is_null;
  return value.value;
}

// The result of a function with OUT parameters.
Datum record_result(FunctionCallInfo fcinfo, std::initializer_list<Argument> columns);

// The result of a set-returning function, which then returns kVoid.
class ResultSet {
 public:
  explicit ResultSet(FunctionCallInfo fcinfo);
  void add(std::span<const Argument> columns);
  void add(std::initializer_list<Argument> columns) { add(std::span(columns.begin(), columns.size())); }

 private:
  ReturnSetInfo* set_;
};

}  // namespace streams::pg
