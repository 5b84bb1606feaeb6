// The text in which a value travels if it has no binary form that every server reads alike.
//
// Mostly that is the type's own. But the output of xml drops its declaration, that of tsquery drops parentheses, and
// references need more than a name (see references.h). The input of a domain checks constraints, which an old value
// need not meet. So arrays and composites of these are taken apart here. For use inside pg::call.
#pragma once

#include "pg/server.h"

namespace streams::values {

// `output` and `input` are the type's own functions, for a caller that keeps them.
char* write_text(Datum value, Oid type, FmgrInfo* output = nullptr);

// Checks no domain, except inside a range.
Datum read_text(char* text, Oid type, std::int32_t modifier, FmgrInfo* input = nullptr);

}  // namespace streams::values
