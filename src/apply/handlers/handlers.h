// Users' functions that take a change in place of the apply, or after it has failed.
//
// A handler can read and write any table, so it must see all earlier changes, and later changes must see what it did.
// Buffered rows are therefore written before each call, and its table's changes are never merged or sorted. It runs as
// the apply user, inside the apply's transaction, so its work commits or rolls back with the position.
#pragma once

#include "apply/handlers/handler_call.h"
#include "apply/table/open_tables.h"

namespace streams::apply {

// Runs an apply's handlers in one local transaction, beside the tables that the Applier has open. The settings that
// govern how values read must be pinned already. Everything allocates in the current memory context.
class Handlers {
 public:
  Handlers(const ApplyContext& context, OpenTables& tables) : context_(context), tables_(tables) {}

  // The handler for the change, if any. Error handlers are ignored at the fast pace.
  const Handler* find(const format::Change& change, std::span<const format::TableName> names, Pace pace) const;

  // Gives the change to a DML handler. With an error handler, applies it, and calls the handler if that fails.
  void take(const Handler& handler, const format::Change& change, std::span<const format::TableName> names,
            const format::Transaction& transaction);

  // The precommit handler is called only for a transaction of which the apply has taken a change.
  void note_change() { has_changes_ = true; }
  void end_source_transaction(const format::Transaction& transaction);

 private:
  bool is_part_of_handled_truncate(const Handler& handler, const format::Change& change);
  std::optional<Failure> attempt(const format::Change& change, std::span<const format::TableName> names,
                                 const format::Transaction& transaction);
  void run(HandlerCall& call, const Handler& handler, std::initializer_list<pg::Argument> arguments);

  const ApplyContext& context_;
  OpenTables& tables_;
  bool has_changes_ = false;
  // The tables of the newest TRUNCATE statement, and who took each.
  Scn truncate_scn_;
  std::map<format::TableName, const Handler*> truncated_;
};

}  // namespace streams::apply
