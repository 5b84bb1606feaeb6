#include "pg/server.h"

#include "rules/evaluator.h"

#include "format/ddl_record.h"
#include "pg/datum.h"
#include "pg/names.h"

namespace streams::rules {
namespace {

using format::Command;

constexpr std::size_t kMaxShapes = 50'000;

// The table name that a rule's code sees. A rule that names a partitioned table or a partition sees that name. Any
// other sees a TRUNCATE under the same name as the table's rows.
format::TableName name_for(const Rule& rule, const format::Change& change) {
  const bool is_named = !rule.table.name.empty() && change.command != Command::Ddl;
  return is_named ? rule.table : lcr::shown_name(*change.table, Command::Insert);
}

// Names and values travel in their source's encoding.
void convert_to(int encoding, std::string& text) {
  text = std::string(pg::call([&] { return pg_server_to_any(text.c_str(), static_cast<int>(text.size()), encoding); }));
}

format::RowCondition subset_in(int encoding, const Rule& rule) {
  format::RowCondition subset{rule.condition, rule.condition_columns};
  convert_to(encoding, subset.text);
  for (std::string& column : subset.columns) convert_to(encoding, column);
  return subset;
}

std::vector<Step> steps_in(int encoding, std::vector<Step> steps) {
  const auto convert = [&](std::string& text) { convert_to(encoding, text); };
  for (Step& step : steps) {
    for (format::TableName* name : {&step.table, &step.new_name, &step.type}) {
      convert(name->schema);
      convert(name->name);
    }
    std::ranges::for_each(step.columns, convert);
    convert(step.text);
  }
  return steps;
}

}  // namespace

template <typename Work>
auto Evaluator::blaming(const Rule& rule, Work&& work) {
  try {
    return work();
  } catch (const Failure& cause) {
    if (cause.is_passing()) throw;
    failed_rule_ = &rule;
    Failure failure(cause.sqlstate, cat("rule ", rule.name, " failed: ", cause.message),
                    cause.hint.empty() ? "Fix the rule or remove it, then start the process." : cause.hint);
    failure.detail = cause.detail;
    throw Failure(failure);
  }
}

std::span<format::Change* const> Evaluator::pass(const TableRules& rules, format::Change& change,
                                                 const lcr::Origin& origin, Scn at) {
  results_.clear();
  const Decision decision = rules.decide(!change.tag.empty(), at);
  if (decision == Decision::Pass) results_.push_back(&change);
  if (decision == Decision::Evaluate) evaluate(rules, change, origin, at);
  return results_;
}

void Evaluator::evaluate(const TableRules& rules, format::Change& change, const lcr::Origin& origin, Scn at) {
  scratch_.reset();
  const pg::MemoryScope scope(scratch_);
  const bool is_tagged = !change.tag.empty();
  if (change.command == Command::Missed || change.command == Command::TableEvent) {
    // It has no values to judge, and must reach the apply under the name that the table's changes have.
    format::Change& missed = make(change).change;
    missed.table = &shape_of(rules, *change.table, at);
    return results_.push_back(&missed);
  }
  if (format::is_truncate(change.command)) return evaluate_truncate(rules, change, origin, at);
  const Rule* match =
      rules.first_match(is_tagged, at, [&](const Rule& rule) { return is_true(rule, change, origin, at); });
  if (match != nullptr && match->is_negative) return;
  if (match != nullptr && change.command == Command::Ddl) {
    if (rules.has_transformed_rows(at)) format::mark_transformed(change);
    return results_.push_back(&change);
  }
  if (match != nullptr) return transform(*match, change, origin, at);
  migrate(
      rules, change.command, is_tagged, at,
      [&](const Rule& rule, Row row) { return blaming(rule, [&] { return code_of(rule).contains(change, row, at); }); },
      [&](const Rule& rule, Command command) {
        format::Change* taken = &change;
        if (command != change.command) taken = blaming(rule, [&] { return &migrated(change, command); });
        transform(rule, *taken, origin, at);
      });
}

bool Evaluator::is_true(const Rule& rule, const format::Change& change, const lcr::Origin& origin, Scn at) {
  const auto make_lcr = [&](lcr::Rows rows) { return lcr::to_sql(change, origin, name_for(rule, change), rows); };
  return blaming(rule, [&] { return code_of(rule).is_true(std::cref(make_lcr), at); });
}

// A TRUNCATE has no rows to test. So it is sent once for each subset rule, with that rule's condition. The TRUNCATE of
// a resync must clear whatever rows the copy will send, so conditions on LCRs and transformation functions are not run
// for it.
void Evaluator::evaluate_truncate(const TableRules& rules, format::Change& change, const lcr::Origin& origin, Scn at) {
  const bool is_tagged = !change.tag.empty();
  format::TruncatedRows passed = change.table->truncated;
  const Rule* match = rules.first_match(is_tagged, at, [&](const Rule& rule) {
    if (passed.is_for_copy) return !rule.is_negative;
    if (is_true(rule, change, origin, at)) return true;
    passed.has_unknown_rows |= rule.is_negative && code_of(rule).tests_values();
    return false;
  });
  const auto take = [&](const Rule& rule) {
    format::TruncatedRows rows = passed;
    if (rule.subset_operation) rows.subsets.push_back(subset_in(pg::encoding_of(*change.table), rule));
    rows.has_other_values |= !rule.transform_function.empty();
    Made& made = make(change);
    // Shared, since caches go by a description's id, and what is made of it may outlast release().
    made.change.table = reader_.share(*format::describe_truncate(*change.table, std::move(rows))).get();
    if (!passed.is_for_copy) return transform(rule, made.change, origin, at);
    results_.push_back(&reshaped(rule, made.change));
  };
  if (match != nullptr) {
    if (!match->is_negative) take(*match);
    return;
  }
  const Command operation = passed.is_for_copy ? Command::Insert : Command::Delete;
  rules.find(is_tagged, at, [&](const Rule& rule) {
    if (!rule.is_negative && rule.subset_operation == operation) take(rule);
    return false;
  });
}

Evaluator::Made& Evaluator::make(const format::Change& like) {
  if (made_count_ == made_.size()) made_.emplace_back();
  Made& made = made_[made_count_++];
  made.change = like;
  return made;
}

format::Change& Evaluator::migrated(const format::Change& update, Command command) {
  Made& made = make(update);
  made.change.command = command;
  if (command == Command::Delete) {
    made.change.new_row = {};
    return made.change;
  }
  made.values.clear();
  for (std::size_t i = 0; i < update.new_row.size(); ++i) made.values.push_back(known_value(update, Row::New, i));
  made.change.old_row = {};
  made.change.new_row = made.values;
  return made.change;
}

const Evaluator::Shape& Evaluator::shape_by(const Rule& rule, const format::Table& table, Command command) {
  Shape& shape = shapes_[{&rule, table.id(), command == Command::Insert}];
  if (shape.table) return shape;
  blaming(rule, [&] { shape.reshaping.emplace(table, steps_in(pg::encoding_of(table), rule.steps), command); });
  shape.table = reader_.share(shape.reshaping->definition());
  return shape;
}

const format::Table& Evaluator::shape_of(const TableRules& rules, const format::Table& table, Scn at) {
  const Rule* chooser = rules.find(false, at, [](const Rule& rule) {
    return !rule.is_negative && rule.subset_operation.value_or(Command::Insert) == Command::Insert;
  });
  return chooser == nullptr || chooser->steps.empty() ? table : *shape_by(*chooser, table, Command::Insert).table;
}

format::Change& Evaluator::reshaped(const Rule& rule, const format::Change& change) {
  const Shape& shape = shape_by(rule, *change.table, change.command);
  Made& made = make(change);
  if (shape.reshaping->reads_clock()) {
    const TimestampTz now = GetCurrentTimestamp();
    made.clock = pg::text_of(TimestampTzGetDatum(now), TIMESTAMPTZOID);
    made.clock_seconds = pg::text_of(TimestampTzGetDatum(now - now % USECS_PER_SEC), TIMESTAMPTZOID);
  }
  shape.reshaping->apply(made.change, made.values, made.clock_seconds, made.clock);
  made.change.table = shape.table.get();
  return made.change;
}

void Evaluator::transform(const Rule& rule, format::Change& change, const lcr::Origin& origin, Scn at) {
  format::Change& shaped = rule.steps.empty() ? change : reshaped(rule, change);
  if (rule.transform_function.empty()) return results_.push_back(&shaped);
  blaming(rule, [&] {
    const format::TableName name = lcr::shown_name(*shaped.table, shaped.command);
    code_of(rule).transform(lcr::to_sql(shaped, origin, name), at, [&](Datum result) {
      results_.push_back(&returned_.emplace_back(reader_.read(result, &shaped, &name))->change);
    });
  });
}

void Evaluator::release() {
  made_count_ = 0;
  returned_.clear();
}

void Evaluator::prune() {
  if (shapes_.size() + reader_.name_count() > kMaxShapes) forget();
}

void Evaluator::forget() {
  release();
  code_.clear();
  shapes_.clear();
  reader_ = {};
  failed_rule_ = nullptr;
}

}  // namespace streams::rules
