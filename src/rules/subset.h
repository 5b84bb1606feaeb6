// Row migration: what subset rules make of a change.
#pragma once

#include "rules/rule_book.h"

namespace streams::rules {

enum class Row : std::uint8_t { Old, New };

// Calls `take(rule, command)` for what a row change becomes, if anything. An update that leaves one subset and enters
// another becomes a delete and an insert. `contains(rule, row)` says whether a row is in a rule's subset.
template <typename Contains, typename Take>
void migrate(const TableRules& rules, format::Command command, bool is_tagged, Scn at, Contains&& contains,
             Take&& take) {
  const auto offer = [&](format::Command operation, format::Command result, auto&& test) {
    const Rule* found = rules.find(is_tagged, at, [&](const Rule& rule) {
      return !rule.is_negative && rule.subset_operation == operation && test(rule);
    });
    if (found != nullptr) take(*found, result);
    return found != nullptr;
  };
  const auto was_in = [&](const Rule& rule) { return contains(rule, Row::Old); };
  const auto is_in = [&](const Rule& rule) { return contains(rule, Row::New); };
  if (command == format::Command::Insert) {
    offer(command, command, is_in);
  } else if (command == format::Command::Delete) {
    offer(command, command, was_in);
  } else if (!offer(command, command, [&](const Rule& rule) { return was_in(rule) && is_in(rule); })) {
    offer(format::Command::Delete, format::Command::Delete,
          [&](const Rule& rule) { return was_in(rule) && !is_in(rule); });
    offer(format::Command::Insert, format::Command::Insert,
          [&](const Rule& rule) { return !was_in(rule) && is_in(rule); });
  }
}

}  // namespace streams::rules
