// Constraints that are NOT VALID, which a table's older rows need not meet.
#pragma once

#include "pg/guard.h"

namespace streams::pg {

bool has_unvalidated_constraint(Relation table);

// A copy of the table's descriptor that lacks them. For use inside pg::call.
TupleDesc without_unvalidated_constraints(Relation table);

}  // namespace streams::pg
