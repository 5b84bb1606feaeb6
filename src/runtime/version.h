#pragma once

#include "pg/guard.h"

namespace streams::runtime {

// Returns a failure if this database's SQL objects and the library differ in version. Needs a transaction.
std::optional<Failure> version_mismatch();

inline void check_version() {
  if (const auto mismatch = version_mismatch()) throw Failure(*mismatch);
}

}  // namespace streams::runtime
