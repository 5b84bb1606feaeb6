#pragma once

#include "pg/server.h"

namespace streams::pg {

// For a range-based loop. A table with no triggers has no description of them.
inline std::span<Trigger> triggers_in(const TriggerDesc* description) {
  if (description == nullptr) return {};
  return {description->triggers, static_cast<std::size_t>(description->numtriggers)};
}

}  // namespace streams::pg
