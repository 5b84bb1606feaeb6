#include "format/lcr.h"

#include <algorithm>
#include <array>

#include "base/text.h"
#include "format/wire.h"

namespace streams::format {
namespace {

constexpr std::uint8_t kBinary = 1;
constexpr std::uint8_t kKey = 2;
constexpr std::uint8_t kGenerated = 4;
constexpr std::uint8_t kFiniteIntervals = 8;
constexpr unsigned kMoneyDigitsShift = 4;
constexpr std::uint8_t kLogsWholeRows = 1;
constexpr std::uint8_t kIsDdl = 2;
constexpr std::uint8_t kHasFormerNames = 4;
constexpr std::uint8_t kHasTruncatedRows = 8;
constexpr std::uint8_t kHasEvent = 16;
constexpr std::uint8_t kHasUnvalidated = 32;
constexpr std::size_t kMaxDescribedNameBytes = 255;
// Less than the widest table's description, for which a batch has room.
constexpr std::size_t kMaxBytesWithConditions = std::size_t{256} * 1024;
// From the lowest bit up.
constexpr std::array kTruncateFlags{&TruncatedRows::has_other_values, &TruncatedRows::has_unknown_rows,
                                    &TruncatedRows::is_reload, &TruncatedRows::is_for_copy};

void append_name(std::string& out, const TableName& name) {
  append_counted(out, name.schema);
  append_counted(out, name.name);
}

void append_names(std::string& out, const std::vector<TableName>& names) {
  append_varint(out, names.size());
  for (const TableName& name : names) append_name(out, name);
}

std::string read_identifier(WireReader& in, bool may_be_empty = false) {
  const std::string_view name = in.counted();
  if ((name.empty() && !may_be_empty) || name.size() > kMaxDescribedNameBytes ||
      name.find('\0') != std::string_view::npos) {
    throw damaged_batch("a name is not valid");
  }
  return std::string(name);
}

std::string read_text(WireReader& in) {
  const std::string_view text = in.counted();
  if (text.find('\0') != std::string_view::npos) throw damaged_batch("a text has a zero byte");
  return std::string(text);
}

TableName read_name(WireReader& in) { return {read_identifier(in), read_identifier(in)}; }

std::vector<TableName> read_names(WireReader& in) {
  std::vector<TableName> names;
  for (std::uint32_t left = in.varint(); left > 0; --left) {
    names.push_back({read_identifier(in, true), read_identifier(in, true)});
  }
  return names;
}

void append_truncated_rows(std::string& out, const TruncatedRows& rows) {
  std::uint8_t flags = 0;
  for (std::size_t bit = 0; bit < kTruncateFlags.size(); ++bit) flags |= rows.*kTruncateFlags[bit] ? 1U << bit : 0;
  append_fixed(out, flags);
  append_varint(out, rows.parts);
  for (const auto* conditions : {&rows.bounds, &rows.subsets}) {
    append_varint(out, conditions->size());
    for (const auto& [text, columns] : *conditions) {
      append_counted(out, text);
      append_varint(out, columns.size());
      for (const std::string& column : columns) append_counted(out, column);
    }
  }
}

TruncatedRows read_truncated_rows(WireReader& in) {
  TruncatedRows rows;
  const auto flags = in.fixed<std::uint8_t>();
  for (std::size_t bit = 0; bit < kTruncateFlags.size(); ++bit) rows.*kTruncateFlags[bit] = (flags & (1U << bit)) != 0;
  rows.parts = in.varint();
  for (auto* conditions : {&rows.bounds, &rows.subsets}) {
    for (std::uint32_t left = in.varint(); left > 0; --left) {
      RowCondition& condition = conditions->emplace_back();
      condition.text = read_text(in);
      for (std::uint32_t names = in.varint(); names > 0; --names) condition.columns.push_back(read_identifier(in));
    }
  }
  return rows;
}

bool is_partial(const TableName& name) { return name.schema.empty() || name.name.empty(); }

}  // namespace

void append_text(std::string& out, const TableName& table) { out += cat(table.schema, ".", table.name); }

Table::Table(TableDefinition definition) : TableDefinition(std::move(definition)) {
  static std::uint32_t last_id = 0;
  id_ = ++last_id;
  append_counted(encoded_, encoding);
  append_names(encoded_, lineage);
  append_fixed(encoded_, bound_checksum);
  const bool has_truncated_rows = truncated != TruncatedRows();
  append_fixed(encoded_,
               static_cast<std::uint8_t>((logs_whole_rows ? kLogsWholeRows : 0) | (is_ddl ? kIsDdl : 0) |
                                         (former_names.empty() ? 0 : kHasFormerNames) |
                                         (has_truncated_rows ? kHasTruncatedRows : 0) |
                                         (event.empty() ? 0 : kHasEvent) | (has_unvalidated ? kHasUnvalidated : 0)));
  if (!former_names.empty()) append_names(encoded_, former_names);
  if (has_truncated_rows) append_truncated_rows(encoded_, truncated);
  if (!event.empty()) append_counted(encoded_, event);
  append_fixed(encoded_, captured_from);
  append_varint(encoded_, columns.size());
  for (const Column& column : columns) {
    append_counted(encoded_, column.name);
    append_name(encoded_, column.type);
    append_fixed(encoded_, column.type_modifier);
    append_fixed(encoded_,
                 static_cast<std::uint8_t>((column.is_binary ? kBinary : 0) | (column.is_key ? kKey : 0) |
                                           (column.is_generated ? kGenerated : 0) |
                                           (column.has_finite_intervals ? kFiniteIntervals : 0) |
                                           static_cast<unsigned>(column.money_digits + 1) << kMoneyDigitsShift));
  }
}

std::shared_ptr<const Table> Table::create(TableDefinition definition) {
  return std::shared_ptr<const Table>(new Table(std::move(definition)));
}

std::shared_ptr<const Table> Table::decode(std::string_view bytes) {
  WireReader in(bytes);
  TableDefinition table;
  table.encoding = read_identifier(in);
  table.lineage = read_names(in);
  if (table.lineage.empty()) throw damaged_batch("a table has no name");
  table.bound_checksum = in.fixed<std::uint32_t>();
  const auto table_flags = in.fixed<std::uint8_t>();
  table.logs_whole_rows = (table_flags & kLogsWholeRows) != 0;
  table.is_ddl = (table_flags & kIsDdl) != 0;
  table.has_unvalidated = (table_flags & kHasUnvalidated) != 0;
  if (!table.is_ddl && std::ranges::any_of(table.lineage, is_partial)) throw damaged_batch("a name is not valid");
  if ((table_flags & kHasFormerNames) != 0) table.former_names = read_names(in);
  if ((table_flags & kHasTruncatedRows) != 0) table.truncated = read_truncated_rows(in);
  if ((table_flags & kHasEvent) != 0) table.event = read_text(in);
  table.captured_from = in.fixed<Scn>();
  const std::uint32_t column_count = in.varint();
  if (column_count > kMaxColumns) throw damaged_batch("a table has too many columns");
  table.columns.resize(column_count);
  for (Column& column : table.columns) {
    column.name = read_identifier(in);
    column.type = read_name(in);
    column.type_modifier = in.fixed<std::int32_t>();
    const auto flags = in.fixed<std::uint8_t>();
    column.is_binary = (flags & kBinary) != 0;
    column.is_key = (flags & kKey) != 0;
    column.is_generated = (flags & kGenerated) != 0;
    column.has_finite_intervals = (flags & kFiniteIntervals) != 0;
    column.money_digits = static_cast<std::int8_t>((flags >> kMoneyDigitsShift) - 1);
  }
  if (!in.at_end()) throw damaged_batch("a table's description is too long");
  return create(std::move(table));
}

std::shared_ptr<const Table> describe_truncate(TableDefinition table, TruncatedRows rows) {
  table.truncated = std::move(rows);
  auto described = Table::create(table);
  if (described->encoded().size() <= kMaxBytesWithConditions) return described;
  table.truncated.bounds.clear();
  table.truncated.has_unknown_rows |= !table.truncated.subsets.empty();
  table.truncated.subsets.clear();
  return Table::create(std::move(table));
}

std::string_view command_name(Command command) {
  switch (command) {
    case Command::Insert:
      return "INSERT";
    case Command::Update:
      return "UPDATE";
    case Command::Delete:
      return "DELETE";
    case Command::Truncate:
    case Command::TruncateRestartingIdentity:
      return "TRUNCATE";
    case Command::Ddl:
      return "DDL";
    case Command::TableEvent:
      return "TABLE EVENT";
    case Command::Missed:
      break;
  }
  return "MISSED CHANGE";
}

}  // namespace streams::format
