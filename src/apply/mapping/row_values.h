#pragma once

#include "pg/guard.h"

namespace streams::apply {

// A row's values by attribute. Not every one need be set.
struct RowValues {
  Datum* values = nullptr;
  bool* nulls = nullptr;
};

}  // namespace streams::apply
