#pragma once

#include "pg/server.h"

#include "apply/table/truncation.h"

namespace streams::apply::remote {

// Truncation::run, for the tables at the far end of an apply's link.
void truncate_at_far_end(std::int32_t apply_id, Truncation& truncation);

}  // namespace streams::apply::remote
