#include "rules/transformation.h"

#include <algorithm>

#include "base/failure.h"
#include "base/text.h"

namespace streams::rules {
namespace {

using Kind = Step::Kind;

constexpr std::string_view kDuplicateColumn = "42701";

bool is_clock(const Step& step) {
  return step.source == Step::Source::Clock || step.source == Step::Source::ClockSeconds;
}

bool drops(const Step& step, const std::string& column) {
  return (std::ranges::count(step.columns, column) > 0) == (step.kind == Kind::DeleteColumn);
}

void rename(const Step& step, std::vector<format::TableName>& lineage) {
  if (step.kind == Kind::RenameSchema) {
    for (format::TableName& name : lineage) {
      if (name.schema == step.table.schema) name.schema = step.new_name.schema;
    }
  } else if (const auto named = std::ranges::find(lineage, step.table); named != lineage.end()) {
    // A renamed partition leaves its parents.
    *named = step.new_name;
    lineage.erase(named + 1, lineage.end());
  }
}

// Keeps the conditions of a TRUNCATE pointing at the columns that hold the source's values.
void follow(const Step& step, format::TruncatedRows& rows) {
  rows.for_each_condition([&](format::RowCondition& condition) {
    for (std::string& column : condition.columns) {
      if (step.kind == Kind::RenameColumn && column == step.columns.front()) column = step.columns.back();
      if (step.kind <= Kind::DeleteColumn && drops(step, column)) rows.has_other_values = true;
    }
  });
}

}  // namespace

format::TableName renamed(std::span<const Step> steps, format::TableName name) {
  std::vector<format::TableName> lineage{std::move(name)};
  for (const Step& step : steps) {
    if (step.kind >= Kind::RenameTable) rename(step, lineage);
  }
  return lineage.front();
}

Reshaping::Reshaping(const format::TableDefinition& table, std::vector<Step> steps, format::Command command)
    : steps_(std::move(steps)), definition_(table) {
  Entries old_entries;
  for (int i = 0; i < std::ssize(table.columns); ++i) old_entries.push_back({table.columns[i], {i}});
  Entries new_entries = old_entries;
  for (const Step& step : steps_) {
    const bool was_named = std::ranges::count(definition_.former_names, step.table) > 0;
    if (step.kind >= Kind::RenameTable) {
      if (was_named && step.kind == Kind::RenameTable) definition_.lineage.back() = step.table;
      rename(step, definition_.lineage);
      rename(step, definition_.former_names);
    } else if (was_named || std::ranges::count(definition_.lineage, step.table) > 0) {
      if (step.changes_old) take(step, old_entries);
      if (step.changes_new) take(step, new_entries);
      if (step.changes_new) follow(step, definition_.truncated);
      reads_clock_ |= is_clock(step);
    }
  }
  if (definition_.lineage.size() == 1) definition_.bound_checksum = 0;

  // If a key column has been removed, the rest must not be used as a key: it may match other rows.
  const auto key_count = std::ranges::count(table.columns, true, &format::Column::is_key);
  const auto is_sent_key = [](const Entry& entry) { return entry.column.is_key && entry.origin.step == nullptr; };
  const auto keys_left = std::ranges::count_if(old_entries, is_sent_key);
  if (keys_left == 0 || (keys_left < key_count && !table.logs_whole_rows)) {
    definition_.logs_whole_rows = false;
    for (Entry& entry : old_entries) entry.column.is_key = false;
  }
  join(old_entries, new_entries, command);
}

void Reshaping::take(const Step& step, Entries& entries) {
  const auto named = [&](const std::string& name) {
    return std::ranges::find_if(entries, [&](const Entry& entry) { return entry.column.name == name; });
  };
  if (step.kind <= Kind::DeleteColumn) {
    std::erase_if(entries, [&](const Entry& entry) { return drops(step, entry.column.name); });
    return;
  }
  if (step.kind == Kind::RenameColumn && named(step.columns.front()) == entries.end()) return;
  if (named(step.columns.back()) != entries.end()) {
    throw Failure(kDuplicateColumn, cat("table ", step.table, " already has a column \"", step.columns.back(), "\""));
  }
  if (step.kind == Kind::RenameColumn) {
    named(step.columns.front())->column.name = step.columns.back();
  } else {
    entries.push_back({{.name = step.columns.front(), .type = step.type, .is_key = true}, {.step = &step}});
  }
}

// An insert must have a value for every column of its table, so it leaves out those that have only old values.
void Reshaping::join(const Entries& old_entries, const Entries& new_entries, format::Command command) {
  std::vector<format::Column>& columns = definition_.columns;
  columns.clear();
  for (const Entry& entry : new_entries) {
    columns.push_back(entry.column);
    columns.back().is_key = false;
    new_origins_.push_back(entry.origin);
  }
  old_origins_.resize(columns.size());
  for (const Entry& entry : old_entries) {
    const auto i = static_cast<std::size_t>(std::ranges::find(columns, entry.column.name, &format::Column::name) -
                                            columns.begin());
    if (i == columns.size()) {
      if (command == format::Command::Insert) continue;
      columns.push_back(entry.column);
      old_origins_.emplace_back();
      new_origins_.emplace_back();
    }
    if (columns[i].type != entry.column.type || columns[i].is_binary != entry.column.is_binary) {
      // A value that is replaced for new rows only. The old one is not needed unless it finds the row.
      if (!entry.column.is_key || definition_.logs_whole_rows) continue;
      throw Failure(kDuplicateColumn,
                    cat("key column \"", entry.column.name, "\" would have old and new values of ", "different kinds"));
    }
    columns[i].is_key = entry.column.is_key;
    old_origins_[i] = entry.origin;
    parts_key_ |= entry.column.is_key && entry.origin != new_origins_[i];
  }
  if (columns.size() > format::kMaxColumns) {
    throw Failure(sqlstate::kConfigurationLimit,
                  cat("a table cannot have more than ", format::kMaxColumns, " columns"));
  }
}

void Reshaping::apply(format::Change& change, std::vector<format::Value>& values, std::string_view clock_seconds,
                      std::string_view clock) const {
  const auto value_of = [&](const Origin& origin, std::span<const format::Value> row) {
    if (origin.step == nullptr) return origin.column < 0 ? format::Value{} : row[origin.column];
    if (origin.step->source == Step::Source::Null) return format::Value::without_bytes(format::Value::State::Null);
    if (origin.step->source == Step::Source::Constant) return format::Value::present(origin.step->text);
    return format::Value::present(origin.step->source == Step::Source::Clock ? clock : clock_seconds);
  };
  const bool borrows_key =
      change.command == format::Command::Update && change.old_row.empty() && parts_key_ && !definition_.logs_whole_rows;
  const std::span<const format::Value> old_row = borrows_key ? change.new_row : change.old_row;
  const bool has_new = change.command == format::Command::Insert || change.command == format::Command::Update;
  const std::size_t count = definition_.columns.size();
  values.resize(2 * count);
  for (std::size_t i = 0; i < count; ++i) {
    const bool has_old = !old_row.empty() && (!borrows_key || definition_.columns[i].is_key);
    values[i] = has_old ? value_of(old_origins_[i], old_row) : format::Value{};
    values[count + i] = has_new ? value_of(new_origins_[i], change.new_row) : format::Value{};
  }
  change.old_row = std::span(values).first(old_row.empty() ? 0 : count);
  change.new_row = std::span(values).last(has_new ? count : 0);
}

}  // namespace streams::rules
