#include "pg/server.h"

#include "apply/remote/remote_writer.h"

#include "apply/mapping/oracle_numbers.h"
#include "apply/mapping/table_plan.h"
#include "apply/remote/far_ddl.h"
#include "apply/remote/far_truncation.h"
#include "apply/remote/position.h"
#include "apply/table/row_failures.h"
#include "base/text.h"

namespace streams::apply::remote {
namespace {

using format::Command;

constexpr std::size_t kMostUnsentBytes = std::size_t{128} * 1024;
constexpr std::string_view kSerializationFailure = "40001";

bool keeps_identity(const Shape& shape) {
  return std::ranges::any_of(shape.uses, [](std::uint8_t use) { return (use & Shape::kKept) != 0; });
}

}  // namespace

RemoteWriter::RemoteWriter(const ApplyContext& context, Pace pace, bool is_for_copy)
    : context_(context), pace_(pace), is_for_copy_(is_for_copy), far_(transaction_at(context.far_end.value())) {}

PendingRows& RemoteWriter::rows_of(const format::Change& change, Names names) {
  if (const auto known = tables_.find(change.table->id()); known != tables_.end()) return known->second;
  std::shared_ptr<FarTable> table = FarTable::of(context_, *change.table, names, [&] { far_.await(); });
  if (pace_ == Pace::Fast && !is_for_copy_) far_.wait_briefly_for_locks();
  if (table->needs_recheck) call(queries::kListWrittenRows);
  locked_.insert(table->facts.id);
  note_source(table->facts.id, change.table->id());
  return tables_.try_emplace(change.table->id(), std::move(table)).first->second;
}

const Shortcuts* RemoteWriter::shortcuts_for(const format::Change& change, Names names) {
  const FarTable& table = rows_of(change, names).table();
  return table.facts.is_observed ? nullptr : &table.shortcuts;
}

void RemoteWriter::shape_insert(const FarTable& table, const format::Change& change) {
  for (const FarColumn& column : table.columns) {
    if (!column.is_generated && !change.new_row[column.source()].is_known())
      throw damaged_batch("an insert lacks a value");
    shape_.uses.push_back(column.is_generated ? 0 : Shape::kSet);
  }
  shape_.is_single = std::ranges::count(shape_.uses, Shape::kSet) == 0;
  shape_.counts_rows = false;
}

// As here, an update sets and compares only the columns that it has changed.
void RemoteWriter::shape_change(const FarTable& table, const format::Change& change) {
  if (!names_its_row(change) || (table.shortcuts.key.columns().empty() && !change.table->logs_whole_rows))
    throw missing_key();
  if (!table.facts.unlogged_key_column.empty()) {
    throw missing_old_values(table.quoted_name, cat("value of key column ", table.facts.unlogged_key_column));
  }
  const bool is_update = change.command == Command::Update;
  const bool compares =
      !change.old_row.empty() && !context_.compares_key_only && !shape_.may_be_gone && !shape_.may_be_updated;
  shape_.is_single = pace_ == Pace::RowByRow || !table.facts.is_key_unique || table.facts.has_triggers;
  for (const FarColumn& column : table.columns) {
    const format::Value& old_value = change.key_value(column.source());
    const bool is_set = is_update && !column.is_generated && sets_column(change, static_cast<int>(column.source())) &&
                        !(column.is_key && change.old_row.empty());
    std::uint8_t& use = shape_.uses.emplace_back(0);
    if (is_set) use = column.is_fixed ? Shape::kKept : Shape::kSet;
    if (column.is_key) {
      if (!old_value.is_known()) throw missing_key();
      use |= old_value.state == format::Value::State::Null ? Shape::kFindsNull : Shape::kFinds;
      shape_.is_single |= is_set || old_value.state == format::Value::State::Null;
    } else if (compares && !column.is_generated && old_value.is_known() && (is_set || !is_update)) {
      use |= Shape::kCompared;
    }
  }
  shape_.counts_rows = !table.facts.is_key_unique && !table.is_key_whole_row &&
                       (!context_.allows_duplicate_rows || table.is_partition_unknown);
}

// Sends what the next change to these rows must not pass.
void RemoteWriter::turn_to(PendingRows& rows) {
  const queries::TableFacts& facts = rows.table().facts;
  if (facts.is_observed) return send_all();
  const auto follow = [&](PendingRows*& last) {
    if (PendingRows* other = std::exchange(last, &rows); other != nullptr && other != &rows) send(*other);
  };
  if (facts.keeps_order) follow(last_ordered_);
  if (rows.is_empty()) follow(last_of_table_[facts.root]);
}

void RemoteWriter::write(const format::Change& change, Names names, const format::Transaction& transaction,
                         std::uint64_t /*position*/) {
  PendingRows& rows = rows_of(change, names);
  const FarTable& table = rows.table();
  shape_.command = change.command;
  shape_.uses.clear();
  if (cascades_.starts_counting(table.facts, change.command)) {
    send_all();
    call(queries::kCountCascades);
  }
  cascades_.note(table.facts, transaction.commit_scn, shape_);
  if (change.command == Command::Insert) {
    shape_insert(table, change);
  } else {
    shape_change(table, change);
  }
  far_.note_change();
  needs_recheck_ |= table.needs_recheck;
  has_deferred_ |= table.facts.has_triggers || table.facts.has_deferrable_index;
  turn_to(rows);
  if (rows.is_empty()) unsent_.push_back(&rows);
  unsent_bytes_ += rows.add(change, shape_);
  if (pace_ == Pace::RowByRow || table.facts.is_observed || unsent_bytes_ >= kMostUnsentBytes) send_all();
  if (pace_ == Pace::RowByRow && keeps_identity(shape_)) write_identity(rows, change);
}

// No UPDATE can give a value to a column that is GENERATED ALWAYS, so for a moment it is not.
void RemoteWriter::write_identity(PendingRows& rows, const format::Change& change) {
  far_.await();
  if (!std::exchange(has_other_identity_, false)) return;
  const FarTable& table = rows.table();
  std::vector<std::string_view> columns;
  for (std::size_t i = 0; i < shape_.uses.size(); ++i) {
    if ((shape_.uses[i] & Shape::kKept) == 0) continue;
    shape_.uses[i] ^= Shape::kKept | Shape::kSet;
    columns.emplace_back(table.columns[i].name);
  }
  for (const std::string_view column : columns) call(queries::kSetGenerated, {table.quoted_name, column, "BY DEFAULT"});
  rows.add(change, shape_);
  send(rows);
  for (const std::string_view column : columns) call(queries::kSetGenerated, {table.quoted_name, column, "ALWAYS"});
}

void RemoteWriter::send(PendingRows& rows) {
  const FarTable& table = rows.table();
  std::vector<std::string_view> parameters;
  rows.drain([&](const std::string& text, const Shape& shape, PendingRows::Statement& statement) {
    parameters.clear();
    for (ArrayParameter& parameter : statement.parameters) parameters.push_back(parameter.finish());
    far_.send(text, parameters,
              [this, &table, shape, count = statement.rows, message = message_](const auto& answer, Failure* failure) {
                try {
                  if (failure != nullptr) throw Failure(*failure);
                  check_answer(table, shape, count, answer.value_or(""));
                } catch (Failure& cause) {
                  give_oracle_number(cause);
                  if (message) cause.activity = message->activity;
                  failed_message_ = message;
                  throw;
                }
              });
  });
}

void RemoteWriter::check_answer(const FarTable& table, const Shape& shape, std::size_t rows,
                                const std::string& answer) {
  if (shape.command == Command::Insert || !shape.is_single) {
    // A trigger may have taken a row's place.
    if (answer == cat(rows) || shape.may_be_gone || table.facts.has_triggers) return;
    throw Failure(sqlstate::kNoDataFound,
                  cat("a statement for ", rows, " rows of table ", table.name, " has hit ", answer));
  }
  const Finding finding(answer);
  if (finding.is_done || (finding.found == 0 && shape.may_be_gone)) return;
  const std::string place = cat("key ", finding.key, " in table ", table.name);
  if (finding.found == 0) throw missing_row(place);
  if (finding.found > 1) throw several_rows(place, table.is_partition_unknown);
  if (!finding.differing_columns.empty()) throw old_values_differ(place, finding.differing_columns, false);
  has_other_identity_ = pace_ == Pace::RowByRow && keeps_identity(shape);
  if (has_other_identity_ || (table.facts.has_triggers && !keeps_identity(shape))) return;
  throw Failure(kSerializationFailure, cat("another transaction has changed the row with ", place));
}

void RemoteWriter::send_all() {
  for (PendingRows* rows : unsent_) send(*rows);
  unsent_.clear();
  unsent_bytes_ = 0;
}

void RemoteWriter::call(const char* statement, std::initializer_list<std::string_view> parameters) {
  far_.send(far_.ready(statement), parameters);
}

void RemoteWriter::flush() {
  send_all();
  far_.await();
}

void RemoteWriter::fire_deferred_triggers() {
  send_all();
  far_.check_constraints();
}

// In a group, foreign keys can wait for the commit, since the source has checked them.
void RemoteWriter::end_source_transaction() {
  if (std::exchange(has_deferred_, false) || pace_ == Pace::RowByRow) fire_deferred_triggers();
  if (std::exchange(needs_recheck_, false)) call(queries::kRecheck);
}

void RemoteWriter::close() {
  send_all();
  if (const auto counts = cascades_.stop_counting())
    call(queries::kCheckCascades, {cat(counts->removed), cat(counts->updated)});
  std::string digests;
  for (const auto& [id, rows] : tables_)
    digests += cat(digests.empty() ? "" : ",", rows.table().facts.id, " ", rows.table().facts.digest);
  if (!digests.empty()) call(queries::kCheckDigests, {digests});
  far_.await();
  tables_.clear();
  last_ordered_ = nullptr;
  last_of_table_.clear();
  forget_sources();
}

void RemoteWriter::truncate(Truncation& truncation) {
  far_.check_constraints();
  far_.await();
  truncate_at_far_end(context_.id, truncation);
}

void RemoteWriter::execute(std::span<const ddl::Statement> statements) {
  execute_at_far_end(context_.id, far_, statements);
  FarTable::forget_all();
}

}  // namespace streams::apply::remote
