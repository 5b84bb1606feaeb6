#pragma once

#include "pg/guard.h"

namespace streams::pg {

// Returns the body's failure, once all that it did has been undone.
template <typename Body>
std::optional<Failure> in_subtransaction(Body&& body) {
  MemoryContext memory = CurrentMemoryContext;
  ResourceOwner resources = CurrentResourceOwner;
  call([] { BeginInternalSubTransaction(nullptr); });
  MemoryContextSwitchTo(memory);
  std::optional<Failure> outcome;
  try {
    body();
  } catch (const Failure& failure) {
    outcome = failure;
  }
  call(outcome ? RollbackAndReleaseCurrentSubTransaction : ReleaseCurrentSubTransaction);
  MemoryContextSwitchTo(memory);
  CurrentResourceOwner = resources;
  return outcome;
}

}  // namespace streams::pg
