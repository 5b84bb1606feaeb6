#include "pg/server.h"

#include "lcr/to_sql.h"

#include "lcr/ddl_lcr.h"
#include "pg/client_encoding.h"
#include "pg/datum.h"
#include "pg/names.h"
#include "pg/types.h"
#include "values/text.h"

namespace streams::lcr {
namespace {

void push_string(JsonbParseState*& state, JsonbIteratorToken token, std::string_view text) {
  pg::call([&] {
    JsonbValue value{};
    value.type = jbvString;
    value.val.string = {static_cast<int>(text.size()), const_cast<char*>(text.data())};
    pushJsonbValue(&state, token, &value);
  });
}

pg::Argument row_as_json(const format::Table& table, std::span<const format::Value> row, bool is_key_only) {
  pg::Argument json(std::optional<bool>{});
  if (row.empty()) return json;
  const int encoding = pg::encoding_of(table);
  // The object points at its keys until it is finished.
  std::deque<std::string> names;
  JsonbParseState* state = nullptr;
  pg::call([&] { pushJsonbValue(&state, WJB_BEGIN_OBJECT, nullptr); });
  for (std::size_t i = 0; i < row.size(); ++i) {
    const format::Column& column = table.columns[i];
    if (!row[i].is_known() || (is_key_only && !column.is_key)) continue;
    push_string(state, WJB_KEY, names.emplace_back(pg::local_name(column.name, encoding)));
    if (row[i].state == format::Value::State::Present) {
      push_string(state, WJB_VALUE, text_of(row[i], column, encoding));
    } else {
      JsonbValue null{};
      null.type = jbvNull;
      pg::call([&] { pushJsonbValue(&state, WJB_VALUE, &null); });
    }
  }
  json.value =
      pg::call([&] { return PointerGetDatum(JsonbValueToJsonb(pushJsonbValue(&state, WJB_END_OBJECT, nullptr))); });
  json.is_null = false;
  return json;
}

bool is_plain_text(Oid type) {
  return type != BYTEAOID && pg::call([&] { return pg::wire_form_of(type); }) == pg::WireForm::String;
}

Datum receive(const format::Value& value, Oid type, int source_encoding) {
  const pg::ClientEncodingScope encoding(source_encoding);
  return pg::call([&] {
    Oid function = InvalidOid;
    Oid argument = InvalidOid;
    getTypeBinaryInputInfo(type, &function, &argument);
    StringInfo bytes = makeStringInfo();
    appendBinaryStringInfo(bytes, value.data, static_cast<int>(value.size));
    return OidReceiveFunctionCall(function, bytes, argument, -1);
  });
}

}  // namespace

Oid sql_type() {
  const Oid type = pg::call([] {
    return GetSysCacheOid2(TYPENAMENSP, Anum_pg_type_oid, CStringGetDatum("lcr"),
                           ObjectIdGetDatum(get_namespace_oid("streams", false)));
  });
  if (!OidIsValid(type)) throw Failure(sqlstate::kUndefinedObject, "type streams.lcr does not exist");
  return type;
}

format::TableName shown_name(const format::Table& table, format::Command command) {
  const format::TableName& name = format::is_truncate(command) ? table.lineage.front() : table.lineage.back();
  const int encoding = pg::encoding_of(table);
  return {pg::local_name(name.schema, encoding), pg::local_name(name.name, encoding)};
}

std::string_view text_of(const format::Value& value, const format::Column& column, int source_encoding) {
  const Oid type = column.is_binary ? pg::call([&] { return pg::binary_type_of(column); }) : TEXTOID;
  if (!is_plain_text(type)) return pg::text_of(receive(value, type, source_encoding), type);
  const char* converted =
      pg::call([&] { return pg_any_to_server(value.data, static_cast<int>(value.size), source_encoding); });
  return converted == value.data ? value.bytes() : converted;
}

Datum datum_of(const format::Value& value, const format::Column& column, int source_encoding, Oid type) {
  if (column.is_binary && pg::call([&] { return pg::binary_type_of(column); }) == type) {
    return receive(value, type, source_encoding);
  }
  std::string text(text_of(value, column, source_encoding));
  return pg::call([&] { return values::read_text(text.data(), type, -1); });
}

Datum to_sql(const format::Change& change, const Origin& origin, const format::TableName& name, Rows wanted) {
  if (change.table->is_ddl) wanted.old_values = wanted.new_values = false;
  const bool has_kept_key =
      change.command == format::Command::Update && change.old_row.empty() && !change.table->logs_whole_rows;
  const std::span<const format::Value> old_row = has_kept_key ? change.new_row : change.old_row;
  const std::span<const format::Value> no_row;
  pg::Argument tag(pg::Bytes{change.tag});
  tag.is_null = change.tag.empty();
  const std::array<pg::Argument, kDdlText> fields{
      origin.source_database,
      format::command_name(change.command),
      name.schema,
      name.name,
      tag,
      cat(origin.transaction.xid),
      change.scn,
      origin.transaction.commit_scn,
      pg::Time{origin.transaction.commit_time},
      row_as_json(*change.table, wanted.old_values ? old_row : no_row, has_kept_key),
      row_as_json(*change.table, wanted.new_values ? change.new_row : no_row, false)};
  std::array<Datum, kFieldCount> values{};
  std::array<bool, kFieldCount> nulls{};
  for (std::size_t i = 0; i < nulls.size(); ++i) {
    nulls[i] = i >= fields.size() || fields[i].is_null;
    if (!nulls[i]) values[i] = fields[i].value;
  }
  if (change.table->is_ddl) fill_ddl_fields(change, values, nulls);
  const Oid type = sql_type();
  return pg::call([&] {
    TupleDesc shape = lookup_rowtype_tupdesc(type, -1);
    HeapTuple tuple = heap_form_tuple(shape, values.data(), nulls.data());
    ReleaseTupleDesc(shape);
    return HeapTupleGetDatum(tuple);
  });
}

}  // namespace streams::lcr
