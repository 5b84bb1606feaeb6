#pragma once

#include "apply/settings/apply_context.h"
#include "apply/table/open_table.h"
#include "pg/datum.h"

namespace streams::apply {

// One call of a handler, and what streams.execute_lcr needs to know of it.
struct HandlerCall {
  // The call in progress, if any.
  static HandlerCall* current();

  // Finds the function with these arguments, checks that it may run, and runs it as the apply user, restricted.
  void run(const Handler& handler, std::initializer_list<pg::Argument> arguments);

  const ApplyContext& context;
  DeferredWork& deferred;
  const format::Transaction& transaction;
  // Null for a precommit handler.
  const format::Change* change = nullptr;
  std::span<const format::TableName> names{};
  // The newest failure that the handler has been told of. If it raises that again, its Oracle number is kept.
  std::optional<Failure> known_failure{};
};

}  // namespace streams::apply
