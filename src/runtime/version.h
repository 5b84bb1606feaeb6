#pragma once

#include "pg/guard.h"

namespace streams::runtime {

// Set unless this database's SQL objects are of the library's version. Needs a transaction.
std::optional<Failure> version_mismatch();

inline void check_version() {
  if (const auto mismatch = version_mismatch()) throw Failure(*mismatch);
}

}  // namespace streams::runtime
