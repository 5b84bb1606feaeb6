#include "pg/server.h"

#include "rules/rule_code.h"

#include "pg/identity.h"
#include "pg/names.h"
#include "rules/decoding_scope.h"

namespace streams::rules {
namespace {

const std::array<std::string, 1> kLcrType{"streams.lcr"};

Expression& compiled(std::optional<Expression>& expression, const std::string& sql,
                     std::span<const std::string> types) {
  if (expression && expression->is_current()) return *expression;
  return expression.emplace(sql, types);
}

bool holds(Expression& condition) {
  bool is_true = false;
  condition.run([&](Datum result) { is_true = DatumGetBool(result); });
  return is_true;
}

}  // namespace

const format::Value& known_value(const format::Change& change, Row row, std::size_t column) {
  const format::Table& table = *change.table;
  if (row == Row::New && change.new_row[column].is_known()) return change.new_row[column];
  if (!change.old_row.empty() && change.old_row[column].is_known()) return change.old_row[column];
  const bool has_kept_key = change.command == format::Command::Update && change.old_row.empty() &&
                            table.columns[column].is_key && !table.logs_whole_rows;
  if (has_kept_key && change.new_row[column].is_known()) return change.new_row[column];
  throw Failure(sqlstate::kNotReady,
                cat("the change lacks the old value of column \"",
                    pg::local_name(table.columns[column].name, pg::encoding_of(table)), "\""),
                "At the source, call capture_adm.prepare_table_instantiation with supplemental_logging => 'all'. "
                "Changes that were logged before that cannot be judged: copy the table again.");
}

template <typename Body>
void RuleCode::run(Scn at, Body&& body) {
  try {
    const DecodingScope decoding(at < rule_.fixed_at);
    pg::run_as(rule_.user, body);
  } catch (const Failure&) {
    condition_.reset();
    function_.reset();
    throw;
  }
}

bool RuleCode::is_true(const LcrMaker& make_lcr, Scn at) {
  bool is_true = false;
  run(at, [&] {
    Expression& condition = compiled(condition_, rule_.condition, kLcrType);
    condition.set(0, make_lcr(condition.rows()));
    is_true = holds(condition);
  });
  return is_true;
}

const std::vector<std::size_t>& RuleCode::subset_columns(const format::Table& table) {
  if (const auto known = subset_columns_.find(table.id()); known != subset_columns_.end()) return known->second;
  const int encoding = pg::encoding_of(table);
  std::vector<std::size_t> indexes;
  for (const std::string& name : rule_.condition_columns) {
    const auto found = std::ranges::find_if(
        table.columns, [&](const format::Column& column) { return pg::local_name(column.name, encoding) == name; });
    if (found == table.columns.end()) {
      throw Failure(sqlstate::kUndefinedColumn, cat("the change has no column \"", name, "\""));
    }
    indexes.push_back(found - table.columns.begin());
  }
  return subset_columns_[table.id()] = std::move(indexes);
}

bool RuleCode::contains(const format::Change& change, Row row, Scn at) {
  const std::vector<std::size_t>& columns = subset_columns(*change.table);
  const int encoding = pg::encoding_of(*change.table);
  bool is_inside = false;
  run(at, [&] {
    Expression& condition = compiled(condition_, rule_.condition, rule_.condition_types);
    for (std::size_t i = 0; i < columns.size(); ++i) {
      const format::Value& value = known_value(change, row, columns[i]);
      condition.set(i, std::nullopt);
      if (value.state == format::Value::State::Null) continue;
      condition.set(i, lcr::datum_of(value, change.table->columns[columns[i]], encoding, condition.types()[i]));
    }
    is_inside = holds(condition);
  });
  return is_inside;
}

void RuleCode::transform(Datum lcr, Scn at, const std::function<void(Datum)>& on_result) {
  run(at, [&] {
    // It may have been dropped and made again since the rule got it.
    Expression& function = compiled(function_, cat(rule_.transform_function, "($1)"), kLcrType);
    if (function.result_type() != function.types().front()) {
      throw Failure(sqlstate::kWrongObjectType,
                    cat("function ", rule_.transform_function, " does not return streams.lcr"));
    }
    function.set(0, lcr);
    function.run(on_result);
  });
}

}  // namespace streams::rules
