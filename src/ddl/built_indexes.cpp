#include "pg/server.h"

#include "ddl/built_indexes.h"

#include "table_code/code_settings.h"
#include "ddl/queries.h"
#include "pg/default_settings.h"
#include "ddl/subject.h"
#include "pg/identity.h"

namespace streams::ddl {
namespace {

using pg::as;

const RangeVar* table_indexed_by(Node* command) {
  if (IsA(command, IndexStmt)) return as<IndexStmt>(command)->relation;
  if (IsA(command, AlterTableStmt)) return as<AlterTableStmt>(command)->relation;
  return IsA(command, RefreshMatViewStmt) ? as<RefreshMatViewStmt>(command)->relation : nullptr;
}

bool has_default_settings() {
  return std::ranges::all_of(pg::kResultSettings, [](const pg::ResultSetting& setting) {
    const std::string usual = pg::default_setting(setting.name);
    return usual == pg::call([&] { return GetConfigOption(setting.name, false, false); });
  });
}

}  // namespace

BuiltIndexes::BuiltIndexes(Node* command) {
  const RangeVar* table = table_indexed_by(command);
  if (table == nullptr || has_default_settings()) return;
  table_ = pg::call([&] { return pg::copy_of(table); });
  older_files_ = queries::files_of_indexes_with_code();
}

void BuiltIndexes::rebuild() const {
  if (table_ == nullptr) return;
  const Oid table = pg::call([&] { return RangeVarGetRelid(table_, NoLock, true); });
  if (!OidIsValid(table)) return;
  for (const auto& [name, owner, schema] : queries::indexes_built_since(descendants_of(table, NoLock), older_files_)) {
    const std::string statement = cat("REINDEX INDEX ", name);
    const table_code::CodeOwner code_owner{owner, schema};
    pg::run_as(owner, [&] {
      table_code::use_code_settings(code_owner);
      pg::call([&] {
        SPI_connect();
        SPI_execute(statement.c_str(), false, 0);
        SPI_finish();
      });
    });
  }
}

}  // namespace streams::ddl
