#include "pg/server.h"

#include "apply/handlers/handlers.h"

#include "apply/mapping/oracle_numbers.h"
#include "apply/table/single_change.h"
#include "lcr/to_sql.h"
#include "pg/subtransaction.h"

namespace streams::apply {
namespace {

// An update does not log a large value that it left alone, but a whole old row has it.
pg::Argument lcr_for(const Handler& handler, format::Change change, const lcr::Origin& origin) {
  std::vector<format::Value> new_row(change.new_row.begin(), change.new_row.end());
  for (std::size_t i = 0; handler.assembles_lobs && i < std::min(new_row.size(), change.old_row.size()); ++i) {
    if (new_row[i].state == format::Value::State::Unchanged) new_row[i] = change.old_row[i];
  }
  change.new_row = new_row;
  pg::Argument argument(false);
  argument.type = lcr::sql_type();
  argument.value = lcr::to_sql(change, origin);
  return argument;
}

}  // namespace

const Handler* Handlers::find(const format::Change& change, std::span<const format::TableName> names, Pace pace) const {
  const Handler* handler = context_.handlers.find(change.command, names);
  return handler != nullptr && handler->is_error_handler && pace == Pace::Fast ? nullptr : handler;
}

void Handlers::take(const Handler& handler, const format::Change& change, std::span<const format::TableName> names,
                    const format::Transaction& transaction) {
  if (format::is_truncate(change.command) && is_part_of_handled_truncate(handler, change)) return;
  const lcr::Origin origin{context_.source_database, transaction};
  HandlerCall call{context_, tables_.deferred(), transaction, &change, names};
  if (!handler.is_error_handler) return run(call, handler, {lcr_for(handler, change, origin)});

  const std::optional<Failure> failure = call.known_failure = attempt(change, names, transaction);
  if (!failure) return refresh_snapshot();
  const std::string message = cat(failure->message, failure->detail.empty() ? "" : ". ", failure->detail);
  run(call, handler, {lcr_for(handler, change, origin), failure->sqlstate, message});
}

// The source logs a truncated table's partitions after it, each as a change of its own.
bool Handlers::is_part_of_handled_truncate(const Handler& handler, const format::Change& change) {
  if (std::exchange(truncate_scn_, change.scn) != change.scn) truncated_.clear();
  const std::vector<format::TableName>& lineage = change.table->lineage;
  truncated_[lineage.front()] = &handler;
  return std::any_of(lineage.begin() + 1, lineage.end(),
                     [&](const format::TableName& ancestor) { return truncated_[ancestor] == &handler; });
}

// The tables that the attempt opens end with its subtransaction, so they are not the Applier's.
std::optional<Failure> Handlers::attempt(const format::Change& change, std::span<const format::TableName> names,
                                         const format::Transaction& transaction) {
  DeferredWork& deferred = tables_.deferred();
  const std::size_t check_count = deferred.checks.size();
  std::vector<table_code::CodeOwner> trigger_owners = deferred.trigger_owners;
  auto failure =
      pg::in_subtransaction([&] { apply_single_change(change, names, transaction, context_.policy(), deferred); });
  if (!failure) return failure;
  if (!is_transactions_fault(*failure)) throw Failure(*failure);
  deferred.checks.resize(check_count);
  deferred.trigger_owners = std::move(trigger_owners);
  give_oracle_number(*failure);
  return failure;
}

void Handlers::end_source_transaction(const format::Transaction& transaction) {
  const Handler* handler = context_.handlers.precommit();
  if (!std::exchange(has_changes_, false) || handler == nullptr) return;
  HandlerCall call{context_, tables_.deferred(), transaction};
  run(call, *handler, {transaction.commit_scn});
}

// The handler sees every change before it, and the changes after it see what it did.
void Handlers::run(HandlerCall& call, const Handler& handler, std::initializer_list<pg::Argument> arguments) {
  tables_.flush();
  refresh_snapshot();
  call.run(handler, arguments);
  refresh_snapshot();
}

}  // namespace streams::apply
