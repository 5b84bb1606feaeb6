// A column with less precision than the source's would round a number or a time without an error. Such a value is
// refused. For use inside pg::call.
#pragma once

#include "format/lcr.h"
#include "pg/guard.h"

namespace streams::values {

// For a column of this base type, the type that holds both the source's values and its own exactly. InvalidOid if it
// rounds none.
Oid type_for_rounding_check(const format::Column& source, Oid type, std::int32_t modifier);

void refuse_if_rounded(char* sent, Datum stored, Oid type, Oid exact_type, const char* column);

}  // namespace streams::values
