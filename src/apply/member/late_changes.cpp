#include "pg/server.h"

#include "apply/member/late_changes.h"

#include "pg/catalog_access.h"
#include "pg/names.h"

namespace streams::apply::member {
namespace {

// Equal descriptions share their id, and so their plan.
const format::Table* shared_description(format::TableDefinition definition) {
  static std::map<std::string, std::shared_ptr<const format::Table>> known;
  const auto table = format::Table::create(std::move(definition));
  return known.try_emplace(table->encoded(), table).first->second.get();
}

std::string in_encoding(const std::string& text, int encoding) {
  return pg::call([&] { return pg_server_to_any(text.c_str(), static_cast<int>(text.size()), encoding); });
}

}  // namespace

std::vector<queries::UnseenDdl> LateChanges::read() const {
  return pg::with_catalog_rights([&] { return queries::unseen_ddl(apply_id_, pace_ == Pace::RowByRow); });
}

LateChanges::Adapted LateChanges::adapt(const format::Change& change, Names names, Scn commit_scn) {
  if (!unseen_) unseen_ = read();
  if (unseen_->empty()) return {&change, names};
  format::TableDefinition table = *change.table;
  names_.assign(names.begin(), names.end());
  old_row_.assign(change.old_row.begin(), change.old_row.end());
  new_row_.assign(change.new_row.begin(), change.new_row.end());
  added_values_.clear();
  bool is_adapted = false;
  for (const queries::UnseenDdl& ddl : *unseen_) {
    if ((ddl.seen_scn != kNoScn && ddl.seen_scn <= commit_scn) || !follow(ddl, table)) continue;
    if (pace_ == Pace::Fast) throw try_again("a change was made before DDL on its table");
    if (ddl.kind == "DROP TABLE") return {nullptr, {}};
    is_adapted = true;
  }
  if (!is_adapted) return {&change, names};
  change_ = {change.command, shared_description(std::move(table)), change.scn, change.tag, old_row_, new_row_};
  return {&change_, names_};
}

bool LateChanges::follow(const queries::UnseenDdl& ddl, format::TableDefinition& table) {
  const int encoding = pg_char_to_encoding(table.encoding.c_str());
  const auto sent = [&](const std::string& text) { return in_encoding(text, encoding); };
  const format::TableName subject{sent(ddl.schema), sent(ddl.table)};
  const std::string value = ddl.value.value_or("");
  if (ddl.kind == "RENAME TABLE") {
    if (std::ranges::count(table.lineage, subject) == 0) return false;
    std::ranges::replace(table.lineage, subject, format::TableName{sent(ddl.part), sent(value)});
    std::ranges::replace(names_, format::TableName{ddl.schema, ddl.table}, format::TableName{ddl.part, value});
    return true;
  }
  if (table.lineage.front() != subject) return false;
  const auto column = std::ranges::find(table.columns, sent(ddl.part), &format::Column::name);
  const bool has_column = column != table.columns.end();
  const auto for_each_row = [&](const auto& alter) {
    if (!old_row_.empty()) alter(old_row_);
    if (!new_row_.empty()) alter(new_row_);
  };
  if (ddl.kind == "RENAME COLUMN" && has_column) {
    column->name = sent(value);
  } else if (ddl.kind == "DROP COLUMN" && has_column) {
    for_each_row([&](auto& row) { row.erase(row.begin() + (column - table.columns.begin())); });
    table.columns.erase(column);
  } else if (ddl.kind == "ADD COLUMN" && !has_column) {
    const format::Value added = ddl.value ? format::Value::present(added_values_.emplace_back(sent(value)))
                                          : format::Value::without_bytes(format::Value::State::Null);
    for_each_row([&](auto& row) { row.push_back(added); });
    table.columns.push_back({.name = sent(ddl.part), .type = {"pg_catalog", "text"}, .is_key = true});
  }
  return true;
}

void LateChanges::confirm() {
  const auto used = std::exchange(unseen_, std::nullopt);
  if (!used) return;
  for (const queries::UnseenDdl& ddl : read()) {
    if (std::ranges::count(*used, ddl.id, &queries::UnseenDdl::id) == 0) throw try_again("DDL has committed meanwhile");
  }
}

}  // namespace streams::apply::member
