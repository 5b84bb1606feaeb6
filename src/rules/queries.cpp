#include "pg/server.h"

#include "rules/queries.h"

#include "pg/query.h"

namespace streams::rules::queries {

Oid user_of_rules(std::int32_t process_id) {
  return pg::query_value<Oid>(
      "SELECT run_as, streams_catalog.check_rule_sets_usable(p) FROM streams_catalog.process p WHERE process_id = $1",
      process_id);
}

std::vector<RuleRow> rules_of(std::int32_t process_id) {
  using Row = RuleRow;
  return pg::query<&Row::id, &Row::name, &Row::is_negative, &Row::schema_name, &Row::object_name, &Row::includes_tagged,
                   &Row::source_database, &Row::valid_from, &Row::valid_until, &Row::fixed_at, &Row::rule_type,
                   &Row::condition, &Row::subset_operation, &Row::condition_columns, &Row::condition_types, &Row::steps,
                   &Row::transform_function>(
      R"(SELECT rule_id, rule_name, is_negative, schema_name, object_name, include_tagged_lcr, source_database,
                valid_from, valid_until, mended_at, rule_type, bound_condition, subsetting_operation,
                condition_columns, condition_types, steps, transform_function
         FROM streams_catalog.dated_rule WHERE process_id = (SELECT streams_catalog.original_of($1)))",
      process_id);
}

std::vector<StepRow> steps(const std::string& json) {
  using Row = StepRow;
  return pg::query<&Row::precedence, &Row::schema_name, &Row::object_name, &Row::to_schema_name, &Row::to_object_name,
                   &Row::columns, &Row::value_type, &Row::type_schema, &Row::type_name, &Row::value, &Row::function>(
      R"(SELECT precedence, schema_name, object_name, to_schema_name, to_object_name, column_names, value_type,
                type_schema, type_name, column_value, column_function
         FROM jsonb_populate_recordset(NULL::streams_catalog.transformation, $1::jsonb)
         ORDER BY step_number, precedence, transformation_id)",
      json);
}

}  // namespace streams::rules::queries
