// A DDL statement as it travels.
//
// It travels as a change with Command::Ddl. Rules match its description's lineage: for a table, its name and its
// partition ancestors; for another object in a schema, only the schema; otherwise nothing. Its row has two values: the
// encoded record, and a flag that is set by any stage that transforms the table's rows.
#pragma once

#include <array>
#include <optional>

#include "format/lcr.h"

namespace streams::format {

struct DdlRecord {
  using Pairs = std::vector<std::pair<std::string, std::string>>;

  static DdlRecord decode(std::string_view bytes);
  std::string encode() const;

  // Visits every string, so that all can be converted to another encoding.
  template <typename Visit>
  void for_each_string(Visit&& visit) {
    for (std::string* field : {&command_type, &object_type, &object.schema, &object.name, &text, &role, &logon_user,
                               &current_schema, &new_name.schema, &new_name.name}) {
      visit(*field);
    }
    for (Pairs* pairs : {&settings, &backfills, &chosen_names}) {
      for (auto& [name, value] : *pairs) {
        visit(name);
        visit(value);
      }
    }
    for (std::string& column : local_conversions) visit(column);
    for (std::string& column : resent_columns) visit(column);
    if (partition_bound) visit(*partition_bound);
    if (access) visit(*access);
    if (refusal) visit(*refusal);
  }

  bool operator==(const DdlRecord&) const = default;

  // Such as "CREATE INDEX" and "INDEX".
  std::string command_type;
  std::string object_type;
  TableName object;
  // One statement about one object.
  std::string text;
  // The current user, and the session's.
  std::string role;
  std::string logon_user;
  std::string current_schema;
  // The name under which a table, or a schema, is known after the statement, if it is a new one.
  TableName new_name;
  // The settings that give the text its meaning.
  Pairs settings;
  // For each column that the statement added, the literal that the existing rows got.
  Pairs backfills;
  // For each index, sequence and constraint that the statement made, its definition and its name.
  Pairs chosen_names;
  // The columns whose USING clause calls a temporary function. The source's rows are deleted before the statement.
  std::vector<std::string> local_conversions;
  // The table's columns, if its rows are deleted and inserted again to give them their new values.
  std::vector<std::string> resent_columns;
  // The FOR VALUES clause that the statement computed.
  std::optional<std::string> partition_bound;
  // The roles that it depends on, and the default privileges of the one that ran it, as JSON.
  std::optional<std::string> access;
  // Why it cannot be replayed exactly, if its capture knows that.
  std::optional<std::string> refusal;
  // The source's transaction_timestamp() and statement_timestamp(). Zero from release 1.0.
  std::int64_t transaction_time = 0;
  std::int64_t statement_time = 0;
  // How many rows the table has, if a truncate and inserts follow to give them new values.
  std::optional<std::uint64_t> replaced_rows;
  bool is_by_superuser = false;
  // It is one of several that a DROP was split into.
  bool is_part_of_drop = false;
  // A handler or a user has written the text, so it need not be about the same object.
  bool is_users_text = false;
  // No rule chose it when it ran, so the source has kept nothing but its text.
  bool precedes_its_rule = false;
  // It is about an object that a destination need not have.
  bool is_optional = false;
  // It is a GRANT or REVOKE that left something undone at the source.
  bool has_warned = false;
  // A downstream capture has it from an event trigger, which does not tell the name of every subject before a change.
  bool is_from_helper = false;
};

std::shared_ptr<const Table> describe_ddl(std::vector<TableName> names, std::vector<TableName> former_names,
                                          std::string encoding);

inline constexpr std::size_t kDdlValues = 2;

// The row of a change. It borrows the record.
std::array<Value, kDdlValues> ddl_row(std::string_view encoded_record);

DdlRecord ddl_record_of(const Change& change);

// The number of changes up to and including the first DDL statement; zero if there is none.
std::size_t count_through_ddl(std::span<const Change> changes);

void mark_transformed(const Change& ddl);
bool is_marked_transformed(const Change& ddl);

}  // namespace streams::format
