#include "pg/server.h"

#include "lcr/from_sql.h"

#include "lcr/ddl_lcr.h"
#include "pg/datum.h"
#include "pg/names.h"
#include "pg/partitions.h"

namespace streams::lcr {
namespace {

using format::Command;
using format::Value;
using Row = std::map<std::string, Value>;

[[noreturn]] void refuse(std::string_view cause) {
  throw Failure(sqlstate::kInvalidParameter, cat("invalid LCR: ", cause));
}

std::optional<Datum> field_of(Datum lcr, Field field) {
  bool is_null = false;
  const Datum datum = pg::call(
      [&] { return GetAttributeByNum(DatumGetHeapTupleHeader(lcr), static_cast<AttrNumber>(field + 1), &is_null); });
  return is_null ? std::nullopt : std::optional(datum);
}

std::string text_field(Datum lcr, Field field) {
  const auto datum = field_of(lcr, field);
  return datum ? std::string(pg::bytes_of(*datum)) : "";
}

void check_name(std::string_view name, std::string_view what) {
  if (name.empty() || name.size() >= NAMEDATALEN) refuse(cat(what, " must have 1 to ", NAMEDATALEN - 1, " bytes"));
}

Command command_of(Datum lcr, const format::Change* original) {
  const std::string name = text_field(lcr, kCommandType);
  const auto is_named = [&](Command command) {
    return pg_strcasecmp(name.c_str(), std::string(format::command_name(command)).c_str()) == 0;
  };
  if (original != nullptr && is_named(original->command)) return original->command;
  for (const Command command : {Command::Insert, Command::Update, Command::Delete, Command::Truncate}) {
    if (is_named(command)) return command;
  }
  refuse(cat("command_type \"", name, "\" is not INSERT, UPDATE, DELETE or TRUNCATE"));
}

// A number, a boolean, an array or an object stands for its JSON text.
Row row_of(Datum lcr, Field field, std::deque<std::string>& texts) {
  Row row;
  const auto datum = field_of(lcr, field);
  if (!datum) return row;
  Jsonb* json = pg::call([&] { return DatumGetJsonbP(*datum); });
  if (!JB_ROOT_IS_OBJECT(json)) refuse("old_values and new_values must be JSON objects");
  JsonbIterator* iterator = pg::call([&] { return JsonbIteratorInit(&json->root); });
  JsonbValue item{};
  const auto next = [&] { return pg::call([&] { return JsonbIteratorNext(&iterator, &item, true); }); };
  for (next(); next() == WJB_KEY;) {
    const std::string name(item.val.string.val, item.val.string.len);
    check_name(name, "a column's name");
    next();
    if (item.type == jbvNull) {
      row[name] = Value::without_bytes(Value::State::Null);
    } else if (item.type == jbvString) {
      row[name] = Value::present(texts.emplace_back(item.val.string.val, item.val.string.len));
    } else {
      row[name] = Value::present(
          texts.emplace_back(pg::call([&] { return JsonbToCString(nullptr, &JsonbValueToJsonb(&item)->root, 0); })));
    }
  }
  if (row.size() > MaxHeapAttributeNumber) refuse("it has too many columns");
  return row;
}

// The original's columns keep their order and come first.
std::vector<format::Column> columns_of(const Row& old_row, const Row& new_row, const format::Table* original) {
  std::set<std::string> names;
  for (const Row* row : {&old_row, &new_row}) {
    for (const auto& entry : *row) names.insert(entry.first);
  }
  std::vector<format::Column> columns;
  if (original != nullptr) {
    const int encoding = pg::encoding_of(*original);
    for (format::Column column : original->columns) {
      column.name = pg::local_name(column.name, encoding);
      column.type = {pg::local_name(column.type.schema, encoding), pg::local_name(column.type.name, encoding)};
      column.is_binary = false;
      if (names.erase(column.name) > 0) columns.push_back(std::move(column));
    }
  }
  for (const std::string& name : names) columns.push_back({.name = name, .type = {"pg_catalog", "text"}});
  // If a key column has been removed, the rest must not be used as a key: it may match other rows.
  const bool has_whole_key =
      original != nullptr && std::ranges::count(columns, true, &format::Column::is_key) ==
                                 std::ranges::count(original->columns, true, &format::Column::is_key);
  for (format::Column& column : columns) {
    if (!has_whole_key) column.is_key = old_row.contains(column.name);
  }
  if (columns.size() > MaxHeapAttributeNumber) refuse("it has too many columns");
  return columns;
}

}  // namespace

std::shared_ptr<const format::Table> SqlReader::share(const format::TableDefinition& definition) {
  auto& namesakes = tables_[definition.lineage.front()];
  for (const auto& table : namesakes) {
    if (definition == *table) return table;
  }
  return namesakes.emplace_back(format::Table::create(definition));
}

std::unique_ptr<OwnedChange> SqlReader::read(Datum lcr, const format::Change* original,
                                             const format::TableName* shown) {
  auto owned = std::make_unique<OwnedChange>();
  format::Change& change = owned->change;
  change.tag = owned->texts.emplace_back(text_field(lcr, kTag));
  change.scn = Scn{DatumGetLSN(field_of(lcr, kScn).value_or(0))};
  if (field_of(lcr, kDdlText)) {
    make_ddl_change(*owned, {text_field(lcr, kDdlText), text_field(lcr, kCurrentSchema)}, original, *this);
    return owned;
  }
  if (original != nullptr && original->table->is_ddl) original = nullptr;
  change.command = command_of(lcr, original);
  const bool has_old = change.command == Command::Update || change.command == Command::Delete;
  const bool has_new = change.command == Command::Update || change.command == Command::Insert;
  const Row old_row = has_old ? row_of(lcr, kOldValues, owned->texts) : Row();
  const Row new_row = has_new ? row_of(lcr, kNewValues, owned->texts) : Row();

  const format::TableName name{text_field(lcr, kObjectOwner), text_field(lcr, kObjectName)};
  check_name(name.schema, "object_owner");
  check_name(name.name, "object_name");
  const format::Table* source = original != nullptr ? original->table : nullptr;
  format::TableDefinition definition;
  definition.lineage = {name};
  definition.encoding = GetDatabaseEncodingName();
  definition.columns = columns_of(old_row, new_row, source);
  if (source != nullptr) {
    definition.logs_whole_rows = source->logs_whole_rows;
    definition.captured_from = source->captured_from;
    if (name == (shown != nullptr ? *shown : shown_name(*source, original->command))) {
      definition.lineage = pg::local_lineage(*source);
      definition.former_names = source->former_names;
      definition.bound_checksum = source->bound_checksum;
    }
    if (format::is_truncate(change.command)) definition.truncated = pg::local_truncated_rows(*source);
    // The caller may have changed the values that a partition's constraint tests.
    if (!format::is_truncate(change.command))
      definition.truncated.has_other_values = source->truncated != format::TruncatedRows();
    // Under another name it has no partitions.
    if (definition.lineage != pg::local_lineage(*source)) definition.truncated.parts = 0;
  }
  owned->table = share(definition);
  change.table = owned->table.get();

  const std::size_t count = definition.columns.size();
  for (const Row* row : {&old_row, &new_row}) {
    for (const format::Column& column : definition.columns) {
      const auto found = row->find(column.name);
      owned->values.push_back(found != row->end() ? found->second : Value{});
    }
  }
  const auto is_kept_key = [&](const format::Column& column) {
    const std::size_t i = &column - definition.columns.data();
    return column.is_key ? owned->values[i] == owned->values[count + i] : !owned->values[i].is_known();
  };
  const bool has_kept_key =
      has_new && !definition.logs_whole_rows && std::ranges::all_of(definition.columns, is_kept_key);
  if (!old_row.empty() && !has_kept_key) change.old_row = std::span(owned->values).first(count);
  if (has_new) change.new_row = std::span(owned->values).last(count);
  return owned;
}

}  // namespace streams::lcr
