// Finding the code of a table whose result a setting may change. A table with none runs under any settings, at no cost.
//
// Only catalogs are read, so no table is locked, and nothing is planned, which would itself need the settings.
#pragma once

#include "pg/guard.h"

namespace streams::table_code {

enum class Dependence : std::uint8_t {
  None,
  Settings,
  // The code may also look names up when it runs.
  SettingsAndPath,
};

Dependence dependence_of_expression(Node* expression);

// Of its checks, generated columns, indexes and domains, and of its own and its ancestors' partition keys. Defaults and
// triggers do not count, since they need not run.
Dependence dependence_of_table(Oid table);

// The same with all its partitions.
Dependence dependence_of_tree(Oid table);

}  // namespace streams::table_code
