// Showing the LCRs of a transaction in the error queue. The SQL that calls these checks who may see them.
#include "pg/server.h"

#include "ddl/execution.h"
#include "apply/error_queue/error_reader.h"
#include "pg/function.h"
#include "pg/identity.h"
#include "pg/memory.h"
#include "pg/names.h"
#include "pg/settings.h"
#include "pg/types.h"

namespace streams::apply {
namespace {

using format::Command;
using Message = ErrorReader::Message;

constexpr int kShownBytes = 1000;

std::string identifier(const std::string& name) {
  return pg::call([&] { return quote_identifier(name.c_str()); });
}

// The value that failed may well be one that this database's encoding lacks, so text is converted leniently.
std::string literal(format::Value value, const format::Column& column, int encoding) {
  if (value.state == format::Value::State::Null) return "NULL";
  const Oid type = column.is_binary ? pg::call([&] { return pg::binary_type_of(column); }) : TEXTOID;
  const bool is_string = pg::call([&] { return pg::wire_form_of(type); }) == pg::WireForm::String;
  const bool is_text = type != BYTEAOID && (is_string || type == BPCHAROID || type == JSONOID);
  if (is_text || type == BYTEAOID) value.size = std::min<std::uint32_t>(value.size, 4 * kShownBytes);
  std::string text;
  if (is_text) {
    const int length = static_cast<int>(value.size);
    text = pg::local_name({value.data, value.data + pg_encoding_mbcliplen(encoding, value.data, length, length)},
                          encoding);
  } else {
    text = lcr::text_of(value, column, encoding);
  }
  const bool is_cut = text.size() > kShownBytes;
  if (is_cut) text.resize(pg_mbcliplen(text.data(), static_cast<int>(text.size()), kShownBytes));
  return cat(pg::call([&] { return quote_literal_cstr(text.c_str()); }), is_cut ? "..." : "");
}

// name = 'value', for each value that was sent.
std::string values_of(const format::Table& table, std::span<const format::Value> row, bool is_key_only) {
  const int encoding = pg::encoding_of(table);
  std::string list;
  for (std::size_t i = 0; i < row.size(); ++i) {
    const format::Column& column = table.columns[i];
    if (!row[i].is_known() || (is_key_only && !column.is_key)) continue;
    list += cat(list.empty() ? "" : ", ", identifier(pg::local_name(column.name, encoding)), " = ",
                literal(row[i], column, encoding));
  }
  return list;
}

void add_ddl_message(pg::ResultSet& result, const Message& message) {
  const format::DdlRecord record = ddl::Statement(*message.change).record;
  const auto unless_empty = [](const std::string& name) { return name.empty() ? std::nullopt : std::optional(name); };
  const auto schema = unless_empty(record.object.schema);
  const auto name = unless_empty(record.object.name);
  result.add({message.number, schema, name, schema, name, std::optional<std::string>(), message.change->scn,
              record.command_type, record.text});
}

void add_message(pg::ResultSet& result, const Message& message) {
  const format::Change& change = *message.change;
  if (change.table->is_ddl) return add_ddl_message(result, message);
  const format::TableName source = lcr::shown_name(*message.source, change.command);
  const format::TableName name = lcr::shown_name(*change.table, change.command);
  const std::string key = values_of(*change.table, change.old_row.empty() ? change.new_row : change.old_row, true);
  std::string text =
      cat(format::command_name(change.command), " ", identifier(name.schema), ".", identifier(name.name));
  if (change.command == Command::TruncateRestartingIdentity) text += " RESTART IDENTITY";
  if (!change.old_row.empty()) text += cat(" OLD (", values_of(*change.table, change.old_row, false), ")");
  if (!change.new_row.empty()) text += cat(" NEW (", values_of(*change.table, change.new_row, false), ")");
  result.add({message.number, source.schema, source.name, name.schema, name.name,
              key.empty() ? std::nullopt : std::optional(key), change.scn, format::command_name(change.command), text});
}

// Values print alike whoever asks.
void read_segment(ErrorReader& reader, std::int64_t message_number, const std::function<void(const Message&)>& show) {
  pg::run_as(GetUserId(), [&] {
    pg::pin_values_in_scope();
    reader.read_segment(message_number,
                        [&](std::span<const Message> messages) { std::ranges::for_each(messages, show); });
  });
}

}  // namespace

STREAMS_FUNCTION(list_error_messages) {
  pg::ResultSet result(fcinfo);
  ErrorReader reader(PG_GETARG_INT64(0));
  read_segment(reader, PG_GETARG_INT64(1), [&](const Message& message) { add_message(result, message); });
  return pg::kVoid;
}

STREAMS_FUNCTION(read_error_message) {
  MemoryContext caller = CurrentMemoryContext;
  ErrorReader reader(PG_GETARG_INT64(0));
  const std::int64_t wanted = PG_GETARG_INT64(1);
  std::optional<Datum> found;
  read_segment(reader, wanted, [&](const Message& message) {
    if (message.number != wanted) return;
    const pg::MemoryScope lasting(caller);
    found = lcr::to_sql(*message.change, reader.origin());
  });
  fcinfo->isnull = !found;
  return found.value_or(0);
}

}  // namespace streams::apply
