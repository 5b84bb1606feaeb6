#include "pg/server.h"

#include "apply/settings/handler_book.h"

namespace streams::apply {

HandlerBook::HandlerBook(std::int32_t apply_id, Oid apply_user) : user_(apply_user) {
  for (const Handler& handler : queries::handlers(apply_id, apply_user)) {
    if (handler.table_name.empty()) {
      (handler.operation == "DDL" ? ddl_ : precommit_) = handler;
    } else {
      by_table_[{handler.table_schema, handler.table_name}].push_back(handler);
    }
  }
}

const Handler* HandlerBook::find(format::Command command, std::span<const format::TableName> names) const {
  if (command == format::Command::Ddl) return ddl();
  for (const format::TableName& name : names) {
    const auto entry = by_table_.find(name);
    if (entry == by_table_.end()) continue;
    for (const Handler& handler : entry->second) {
      // The tables of one TRUNCATE are emptied together, so its failure belongs to no one change.
      if (handler.is_error_handler && format::is_truncate(command)) continue;
      if (handler.operation == "DEFAULT" || handler.operation == format::command_name(command)) return &handler;
    }
  }
  return nullptr;
}

bool HandlerBook::observes(std::span<const format::TableName> names) const {
  return precommit_ || std::ranges::any_of(names, [&](const format::TableName& name) {
           const auto entry = by_table_.find(name);
           return entry != by_table_.end() && !std::ranges::all_of(entry->second, &Handler::is_error_handler);
         });
}

}  // namespace streams::apply
