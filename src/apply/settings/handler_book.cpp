#include "pg/server.h"

#include "apply/settings/handler_book.h"

#include "pg/query.h"

namespace streams::apply {

HandlerBook::HandlerBook(std::int32_t apply_id, Oid apply_user) : user_(apply_user) {
  using Text = std::string;
  for (const auto& [schema, table, operation, function_schema, function, owner, is_error_handler, assembles_lobs,
                    may_run] :
       pg::query<Text, Text, Text, Text, Text, Oid, bool, bool, bool>(
           R"(SELECT schema_name, object_name, operation_name, function_schema, function_name, function_owner,
                     is_error_handler, assembles_lobs, process_id IS NOT NULL OR streams_catalog.can_become(set_by, $2)
              FROM streams_catalog.handler WHERE process_id = $1 OR process_id IS NULL
              ORDER BY process_id NULLS LAST, operation_name = 'DEFAULT')",
           apply_id, apply_user)) {
    Handler& handler =
        table.empty() ? (operation == "DDL" ? ddl_ : precommit_).emplace() : by_table_[{schema, table}].emplace_back();
    handler = {operation, function_schema, function, owner, is_error_handler, assembles_lobs, may_run};
  }
}

const Handler* HandlerBook::find(core::Command command, std::span<const core::TableName> names) const {
  if (command == core::Command::Ddl) return ddl();
  for (const core::TableName& name : names) {
    const auto entry = by_table_.find(name);
    if (entry == by_table_.end()) continue;
    for (const Handler& handler : entry->second) {
      // The tables of one TRUNCATE are emptied together, so its failure belongs to no one change.
      if (handler.is_error_handler && core::is_truncate(command)) continue;
      if (handler.operation == "DEFAULT" || handler.operation == core::command_name(command)) return &handler;
    }
  }
  return nullptr;
}

bool HandlerBook::observes(std::span<const core::TableName> names) const {
  return precommit_ || std::ranges::any_of(names, [&](const core::TableName& name) {
           const auto entry = by_table_.find(name);
           return entry != by_table_.end() && !std::ranges::all_of(entry->second, &Handler::is_error_handler);
         });
}

}  // namespace streams::apply
