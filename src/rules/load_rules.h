#pragma once

#include "core/rule_book.h"

namespace streams::rules {

// The process's rules; for a capture, all that it has had.
core::RuleBook load_rules(std::int32_t process_id);

}  // namespace streams::rules
