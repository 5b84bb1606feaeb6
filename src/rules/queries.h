// Rules as the catalog has them.
#pragma once

#include "pg/datum.h"

namespace streams::rules::queries {

struct RuleRow {
  std::int32_t id = 0;
  std::string name;
  bool is_negative = false;
  std::string schema_name;
  std::string object_name;
  bool includes_tagged = false;
  std::string source_database;
  Scn valid_from = kNoScn;
  Scn valid_until = kEndlessScn;
  Scn fixed_at = kNoScn;
  std::string rule_type;
  std::string condition;
  std::string subset_operation;
  std::vector<std::string> condition_columns;
  std::vector<std::string> condition_types;
  // JSON for steps().
  std::string steps;
  std::string transform_function;
};

struct StepRow {
  std::int32_t precedence = 0;
  std::string schema_name;
  std::string object_name;
  std::string to_schema_name;
  std::string to_object_name;
  std::vector<std::string> columns;
  std::string value_type;
  std::string type_schema;
  std::string type_name;
  std::optional<std::string> value;
  std::string function;
};

// Throws if that user may not execute the process's rule sets.
Oid user_of_rules(std::int32_t process_id);

std::vector<RuleRow> rules_of(std::int32_t process_id);

// In the order in which they are taken.
std::vector<StepRow> steps(const std::string& json);

}  // namespace streams::rules::queries
