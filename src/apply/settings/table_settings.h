// What set_key_columns, compare_old_values and set_update_conflict_handler say of a table. Setting them invalidates
// the table's plans in every backend.
#pragma once

#include "pg/guard.h"

namespace streams::apply {

// Columns whose conflicts are decided together. Attributes count from zero.
struct ConflictList {
  enum class Method { Overwrite, Discard, Maximum, Minimum, Delta };

  Method method;
  std::string method_name;
  std::string resolution_column;
  // -1 if the table no longer has that column.
  int resolution_attribute;
  std::vector<int> attributes;
};

struct TableSettings {
  explicit TableSettings(Relation table);

  // By name, so that one that has since been dropped can be reported.
  std::vector<std::string> key_columns;
  std::set<int> ignored_on_update;
  std::set<int> ignored_on_delete;
  std::vector<ConflictList> conflict_lists;
};

// The attribute of that name, counted from zero, or -1.
int attribute_named(Relation table, const std::string& name);

}  // namespace streams::apply
