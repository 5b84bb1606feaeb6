#include "pg/server.h"

#include "apply/remote/pending_rows.h"

namespace streams::apply::remote {

constexpr std::size_t kMostTexts = 256;

std::size_t PendingRows::start_afresh() {
  if (!next_wave_of_row_.empty()) next_wave_of_row_ = {};
  return first_wave_ = unused_wave_;
}

std::size_t PendingRows::wave_for(const format::Change& change, const Shape& shape) {
  const bool is_insert = change.command == format::Command::Insert;
  const bool is_alike = newest_ != nullptr && newest_->first.second == shape;
  if (shape.is_single || (newest_ != nullptr && newest_->first.second.is_single)) return start_afresh();
  if (is_insert && is_alike && next_wave_of_row_.empty()) return newest_->first.first;
  const Shortcuts& shortcuts = table_->shortcuts;
  const auto row = shortcuts.key.hash(change);
  const bool may_pass = shortcuts.has_independent_rows && !shortcuts.numbers_rows && !table_->facts.keeps_order;
  if (!row || next_wave_of_row_.empty() || (!may_pass && (!is_alike || next_wave_of_row_.contains(row->before))))
    start_afresh();
  if (!row || (is_insert && next_wave_of_row_.empty())) return first_wave_;
  return next_wave_of_row_.try_emplace(row->before, first_wave_).first->second++;
}

std::size_t PendingRows::add(const format::Change& change, const Shape& shape) {
  const std::size_t wave = wave_for(change, shape);
  unused_wave_ = std::max(unused_wave_, wave + 1);
  if (newest_ == nullptr || newest_->first.first != wave || newest_->first.second != shape) {
    newest_ = &*statements_.try_emplace({wave, shape}).first;
  }
  Statement& statement = newest_->second;
  std::size_t number = 0;
  std::size_t bytes = statement.rows == 0 ? 256 : 4;
  const auto add_value = [&](FarColumn& column, const format::Value& value, bool is_written) {
    if (statement.rows == 0) statement.parameters.emplace_back(column.element_type());
    bytes += 4 + column.add(value, is_written, statement.parameters[number++]);
  };
  auto use = shape.uses.begin();
  for (FarColumn& column : table_->columns) {
    if (Shape::takes_old(*use)) add_value(column, change.key_value(column.source()), false);
    if (Shape::takes_new(*use)) add_value(column, change.new_row[column.source()], true);
    ++use;
  }
  ++statement.rows;
  return bytes;
}

void PendingRows::drain(const std::function<void(const std::string&, const Shape&, Statement&)>& send) {
  Statements statements = std::exchange(statements_, {});
  newest_ = nullptr;
  unused_wave_ = 0;
  start_afresh();
  for (auto& [place, statement] : statements) {
    if (table_->texts.size() >= kMostTexts) table_->texts.clear();
    const auto [text, is_new] = table_->texts.try_emplace(place.second);
    if (is_new) text->second = statement_for(*table_, place.second);
    send(text->second, place.second, statement);
  }
}

}  // namespace streams::apply::remote
