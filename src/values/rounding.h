// A column with less precision than the source's would round a number or a time without an error. Such a value is
// refused. These are plain server calls.
#pragma once

#include "pg/guard.h"

namespace streams::values {

// Both are base types.
bool may_round(Oid source_type, std::int32_t source_modifier, Oid type, std::int32_t modifier);

void refuse_if_rounded(Datum sent, Oid source_type, Datum stored, Oid type, const char* column);

}  // namespace streams::values
