// When the changes to a table's rows may pass one another.
#pragma once

#include "pg/guard.h"

namespace streams::apply {

// How two rows whose keys differ in their bytes can be in each other's way, from least to most.
enum class RowTies : std::uint8_t {
  None,
  // By a value in a further unique index. UniqueValues finds out whether the order has mattered.
  UniqueValues,
  // In a way that only the source's order settles, such as an exclusion constraint.
  Any,
};

// These three may raise a server error. Attributes are counted from zero.

// Not so for numeric, where 1.0 equals 1.00, or for citext.
bool equals_bytewise(const FormData_pg_attribute& attribute);
// Whether the index takes two values of that column for equal only if the column's type does.
bool has_default_equality(Relation table, Relation index, int place);
RowTies ties_by_index(Relation table, Relation index, std::span<const int> key_attributes);

// By all its indexes. The key's values must be equal only where their bytes are.
RowTies ties_of_rows(Relation table, std::span<const int> key_attributes);

}  // namespace streams::apply
