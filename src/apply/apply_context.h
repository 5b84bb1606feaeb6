#pragma once

#include "runtime/parameters.h"

namespace streams::apply {

// What an apply is configured to do, as it was when this was made. Any backend can load one, as a role that may read
// the catalog.
struct ApplyContext {
  ApplyContext() = default;
  explicit ApplyContext(std::int32_t apply_id);

  std::int32_t id = 0;
  Oid user = InvalidOid;
  std::string source_database;
  // Empty for none.
  std::string tag;
  runtime::Parameters parameters;
};

}  // namespace streams::apply
