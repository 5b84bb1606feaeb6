#include "pg/server.h"

#include "lcr/ddl_lcr.h"

#include "ddl/execution.h"
#include "ddl/settings.h"
#include "pg/commands.h"

namespace streams::lcr {

void fill_ddl_fields(const format::Change& change, std::span<Datum> values, std::span<bool> nulls) {
  const format::DdlRecord record = ddl::Statement(change).record;
  const auto set = [&](Field field, const std::string& text) {
    values[field] = pg::Argument(text).value;
    nulls[field] = text.empty();
  };
  set(kCommandType, record.command_type);
  set(kObjectOwner, record.object.schema);
  set(kObjectName, record.object.name);
  set(kDdlText, record.text);
  set(kObjectType, record.object_type);
  set(kCurrentSchema, record.current_schema);
  set(kLogonUser, record.logon_user);
}

void make_ddl_change(OwnedChange& owned, const DdlFields& fields, const format::Change* original, SqlReader& reader) {
  std::optional<ddl::Statement> source;
  if (original != nullptr && original->command == format::Command::Ddl) source.emplace(*original);
  format::DdlRecord record = source ? source->record : ddl::record_of_session();
  if (!source || fields.current_schema != record.current_schema) {
    record.current_schema = fields.current_schema;
    record.settings.emplace_back("search_path", pg::quoted(fields.current_schema));
    record.is_users_text = true;
  }
  record.is_users_text = record.is_users_text || fields.text != record.text;
  record.text = fields.text;

  owned.table = reader.share(
      *format::describe_ddl(source ? source->names : std::vector<format::TableName>(1), {}, GetDatabaseEncodingName()));
  const auto row = format::ddl_row(owned.texts.emplace_back(record.encode()));
  owned.values.assign(row.begin(), row.end());
  owned.change.command = format::Command::Ddl;
  owned.change.table = owned.table.get();
  owned.change.new_row = owned.values;
  if (source && source->is_transformed && !record.is_users_text) format::mark_transformed(owned.change);
}

}  // namespace streams::lcr
