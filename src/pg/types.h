// How each type's values travel.
#pragma once

#include "pg/server.h"

#include "format/lcr.h"

namespace streams::pg {

inline constexpr bool kHasInfiniteIntervals = PG_MAJORVERSION_NUM >= 17;

enum class WireForm : std::uint8_t {
  // The type's text.
  Text,
  // The type's binary form, through its send and receive functions.
  Binary,
  // Binary forms that need no function: the datum in network byte order, and the bytes of a varlena.
  Number,
  String,
};

// For a type that is not a domain. Call it inside pg::call.
WireForm wire_form_of(Oid type);

// The built-in type of a column whose values are binary. Call it inside pg::call.
Oid binary_type_of(const format::Column& column);

}  // namespace streams::pg
