#include "pg/server.h"

#include "rules/load_rules.h"

#include "pg/names.h"
#include "pg/query.h"

namespace streams::rules {
namespace {

using Text = std::string;

// A text[] with no NULL in it.
struct Texts {
  std::vector<std::string> items;
};

void read_datum(Datum datum, Oid /*type*/, Texts& out) {
  Datum* items = nullptr;
  int count = 0;
  pg::call(
      [&] { deconstruct_array(DatumGetArrayTypeP(datum), TEXTOID, -1, false, TYPALIGN_INT, &items, nullptr, &count); });
  for (const Datum item : std::span(items, count)) out.items.emplace_back(pg::bytes_of(item));
}

std::optional<core::Command> command_named(std::string_view name) {
  for (const auto command : {core::Command::Insert, core::Command::Update, core::Command::Delete}) {
    if (core::command_name(command) == name) return command;
  }
  return std::nullopt;
}

std::vector<core::Step> steps_in(const std::string& json) {
  using Source = core::Step::Source;
  std::vector<core::Step> steps;
  if (json.empty()) return steps;
  for (auto& [kind, schema, table, to_schema, to_table, columns, value_type, type_schema, type, value, function] :
       pg::query<std::int32_t, Text, Text, Text, Text, Texts, Text, Text, Text, std::optional<Text>, Text>(
           R"(SELECT precedence, schema_name, object_name, to_schema_name, to_object_name, column_names, value_type,
                     type_schema, type_name, column_value, column_function
              FROM jsonb_populate_recordset(NULL::streams_catalog.transformation, $1::jsonb)
              ORDER BY step_number, precedence, transformation_id)",
           json)) {
    const Source clock = function == "SYSDATE" ? Source::ClockSeconds : Source::Clock;
    const Source constant = value ? Source::Constant : Source::Null;
    steps.push_back({.kind = static_cast<core::Step::Kind>(kind),
                     .table = {schema, table},
                     .new_name = {to_schema, to_table},
                     .columns = columns.items,
                     .changes_old = value_type != "NEW",
                     .changes_new = value_type != "OLD",
                     .type = {type_schema, type},
                     .source = function.empty() ? constant : clock,
                     .text = value.value_or("")});
  }
  return steps;
}

}  // namespace

core::RuleBook load_rules(std::int32_t process_id) {
  const auto user = pg::query_value<Oid>(
      "SELECT run_as, streams_catalog.check_rule_sets_usable(p) FROM streams_catalog.process p WHERE process_id = $1",
      process_id);
  std::vector<core::Rule> rules;
  for (auto& [id, name, is_negative, schema, table, includes_tagged, source, from, until, mended_at, type, condition,
              operation, columns, types, steps, function] :
       pg::query<std::int32_t, Text, bool, Text, Text, bool, Text, Scn, std::optional<Scn>, Scn, Text, Text, Text,
                 Texts, Texts, Text, Text>(
           R"(SELECT rule_id, rule_name, is_negative, schema_name, object_name, include_tagged_lcr, source_database,
                     valid_from, valid_until, mended_at, rule_type, bound_condition, subsetting_operation,
                     condition_columns, condition_types, steps, transform_function
              FROM streams_catalog.dated_rule WHERE process_id = (SELECT streams_catalog.original_of($1)))",
           process_id)) {
    const core::RuleKind kind = type == "DDL" ? core::RuleKind::Ddl : core::RuleKind::Dml;
    rules.push_back({.name = std::move(name),
                     .is_negative = is_negative,
                     .table = {std::move(schema), std::move(table)},
                     .includes_tagged = includes_tagged,
                     .source_database = std::move(source),
                     .valid_from = from,
                     .valid_until = until.value_or(core::kEndlessScn),
                     .kind = type.empty() ? std::nullopt : std::optional(kind),
                     .id = id,
                     .condition = std::move(condition),
                     .subset_operation = command_named(operation),
                     .condition_columns = std::move(columns.items),
                     .condition_types = std::move(types.items),
                     .steps = steps_in(steps),
                     .transform_function = std::move(function),
                     .user = user,
                     .mended_at = mended_at});
  }
  return core::RuleBook(std::move(rules));
}

core::TableRules rules_for(const core::RuleBook& book, const core::Table& table, std::string_view source_database) {
  std::vector<core::TableName> names = pg::local_lineage(table);
  const int encoding = pg::encoding_of(table);
  for (const core::TableName& name : table.former_names) {
    names.push_back({pg::local_name(name.schema, encoding), pg::local_name(name.name, encoding)});
  }
  return book.for_table(names, source_database, table.is_ddl ? core::RuleKind::Ddl : core::RuleKind::Dml);
}

}  // namespace streams::rules
