#pragma once

#include "rules/rule_book.h"

namespace streams::rules {

// The process's rules; for a capture, all that it has had. Throws if its user may not execute them.
RuleBook load_rules(std::int32_t process_id);

// The rules that bear on a table's changes, or on a DDL statement. Needs a transaction unless it has our encoding.
TableRules rules_for(const RuleBook& book, const format::Table& table, std::string_view source_database);

}  // namespace streams::rules
