#include "pg/server.h"

#include "rules/load_rules.h"

#include "pg/names.h"
#include "rules/queries.h"

namespace streams::rules {
namespace {

std::optional<format::Command> command_named(std::string_view name) {
  for (const auto command : {format::Command::Insert, format::Command::Update, format::Command::Delete}) {
    if (format::command_name(command) == name) return command;
  }
  return std::nullopt;
}

std::vector<Step> steps_in(const std::string& json) {
  using Source = Step::Source;
  std::vector<Step> steps;
  if (json.empty()) return steps;
  for (const queries::StepRow& row : queries::steps(json)) {
    const Source clock = row.function == "SYSDATE" ? Source::ClockSeconds : Source::Clock;
    const Source constant = row.value ? Source::Constant : Source::Null;
    steps.push_back({.kind = static_cast<Step::Kind>(row.precedence),
                     .table = {row.schema_name, row.object_name},
                     .new_name = {row.to_schema_name, row.to_object_name},
                     .columns = row.columns,
                     .changes_old = row.value_type != "NEW",
                     .changes_new = row.value_type != "OLD",
                     .type = {row.type_schema, row.type_name},
                     .source = row.function.empty() ? constant : clock,
                     .text = row.value.value_or("")});
  }
  return steps;
}

}  // namespace

RuleBook load_rules(std::int32_t process_id) {
  std::vector<queries::RuleRow> rows = queries::rules_of(process_id);
  // A dropped process has no rules, and would pass every change by. So its row is read after them.
  const Oid user = queries::user_of_rules(process_id);
  if (!OidIsValid(user)) throw Failure(sqlstate::kObjectInUse, "the process was dropped while it read its rules");
  std::vector<Rule> rules;
  rules.reserve(rows.size());
  for (queries::RuleRow& row : rows) {
    const RuleKind kind = row.rule_type == "DDL" ? RuleKind::Ddl : RuleKind::Dml;
    rules.push_back({.name = std::move(row.name),
                     .is_negative = row.is_negative,
                     .table = {std::move(row.schema_name), std::move(row.object_name)},
                     .includes_tagged = row.includes_tagged,
                     .source_database = std::move(row.source_database),
                     .valid_from = row.valid_from,
                     .valid_until = row.valid_until,
                     .kind = row.rule_type.empty() ? std::nullopt : std::optional(kind),
                     .id = row.id,
                     .condition = std::move(row.condition),
                     .subset_operation = command_named(row.subset_operation),
                     .condition_columns = std::move(row.condition_columns),
                     .condition_types = std::move(row.condition_types),
                     .steps = steps_in(row.steps),
                     .transform_function = std::move(row.transform_function),
                     .user = user,
                     .fixed_at = row.fixed_at});
  }
  return RuleBook(std::move(rules));
}

TableRules rules_for(const RuleBook& book, const format::Table& table, std::string_view source_database) {
  std::vector<format::TableName> names = pg::local_lineage(table);
  const int encoding = pg::encoding_of(table);
  for (const format::TableName& name : table.former_names) {
    names.push_back({pg::local_name(name.schema, encoding), pg::local_name(name.name, encoding)});
  }
  return book.for_table(names, source_database, table.is_ddl ? RuleKind::Ddl : RuleKind::Dml);
}

}  // namespace streams::rules
