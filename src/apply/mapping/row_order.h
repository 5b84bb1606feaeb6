// When the changes to a table's rows may pass one another.
#pragma once

#include "apply/mapping/table_plan.h"

namespace streams::apply {

// Whether the index takes two values of that column for equal only if the column's type does. May raise a server error.
bool has_default_equality(Relation table, Relation index, int place);

// See Shortcuts::has_independent_rows.
bool are_rows_independent(Relation table, const TablePlan& plan);

// Such a column numbers the rows in the order of their arrival.
bool draws_from_sequence(const TablePlan& plan);

}  // namespace streams::apply
