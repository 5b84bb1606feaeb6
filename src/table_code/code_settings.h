// The settings under which a table's own code runs.
//
// Values travel, and our own SQL runs, under pinned settings. But an index expression, a generated column, a check, a
// default, a partition key or a trigger must give what it gives to the application, so it gets the database's defaults.
// Its search_path is the default for the table's owner, then the table's schema, and pg_temp last. A schema in which a
// lesser role can create objects is left out, or that role could have its own function run as the owner.
//
// The server inlines SQL functions when it opens an index or plans a statement, so that needs the path too.
#pragma once

#include "pg/server_settings.h"

namespace streams::table_code {

// Whose code it is, and the schema of its table.
struct CodeOwner {
  Oid role = InvalidOid;
  Oid schema = InvalidOid;

  auto operator<=>(const CodeOwner&) const = default;
};

inline CodeOwner code_owner_of(Relation table) { return {table->rd_rel->relowner, table->rd_rel->relnamespace}; }

// All of these last until the enclosing run_as ends. Settings with a greater effect than `most` stay as they are.
// The path for several owners has the schemas of each that are safe for all.
void use_code_settings(std::span<const CodeOwner> owners, pg::SettingEffect most = pg::SettingEffect::Input);

inline void use_code_settings(CodeOwner owner, pg::SettingEffect most = pg::SettingEffect::Input) {
  use_code_settings({&owner, 1}, most);
}

void use_code_path(std::span<const CodeOwner> owners);

// For one statement on a list of open tables. It does nothing if none has such code, or a trigger on TRUNCATE.
void use_code_settings_for_truncating(const List* tables);

}  // namespace streams::table_code
