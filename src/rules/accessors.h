#pragma once

#include "pg/guard.h"

namespace streams::rules {

// A condition with Oracle's :lcr, :dml and :ddl and their methods turned into SQL over `lcr`.
std::string without_accessors(const std::string& condition);

}  // namespace streams::rules
