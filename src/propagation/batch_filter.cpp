#include "pg/server.h"

#include "propagation/batch_filter.h"

#include "messages/delivery.h"
#include "pg/query.h"
#include "rules/load_rules.h"
#include "runtime/background.h"

namespace streams::propagation {

void BatchFilter::set_rules(std::shared_ptr<const rules::RuleBook> rules) {
  if (rules == rules_) return;
  table_rules_.clear();
  evaluator_.forget();
  rules_ = std::move(rules);
  passes_everything_ = rules_->passes_everything();
}

const rules::TableRules& BatchFilter::rules_of(const format::Table& table) {
  const auto [entry, is_new] = table_rules_.try_emplace(table.id());
  if (is_new) {
    pg::in_transaction([&, &rules = entry->second] { rules = rules::rules_for(*rules_, table, source_database_); });
  }
  return entry->second;
}

bool BatchFilter::passes_whole(const format::Batch& batch) {
  // It may begin with transactions that the destination has.
  if (batch.header.is_whole() && batch.header.follows < writer_.position()) return false;
  const auto& tables = decoder_.tables_of(batch.bytes);
  // Their arrival here is recorded. Format 1 is always written anew, which converts its heartbeats.
  if (batch.header.may_have_control_messages) return false;
  if (passes_everything_) return true;
  // A piece of a large value names no table, so it may belong to one that the rules discard.
  if (batch.header.has_pieces) return false;
  return std::ranges::all_of(tables, [&](const auto& table) { return rules_of(*table.second).passes_all(); });
}

// Starts a transaction if the rules have code to run. It lasts to the end of the batch.
void BatchFilter::write(format::Change& change, const format::Transaction& transaction) {
  const rules::TableRules& rules = rules_of(*change.table);
  if (!IsTransactionState() && rules.decide(!change.tag.empty()) == rules::Decision::Evaluate) pg::begin_transaction();
  for (const format::Change* result : evaluator_.pass(rules, change, {source_database_, transaction}))
    writer_.add(*result);
  evaluator_.release();
}

void BatchFilter::pass(format::Batch& batch) {
  if (batch.header.part == 0) decoder_.start_afresh();
  // A large transaction is exempt from flow control only once all before it is acknowledged, even what rules discarded.
  if (batch.header.part == 0 && batch.header.is_continued) writer_.flush();
  if (decoder_.has_too_many_tables()) {
    table_rules_.clear();
    evaluator_.forget();
    decoder_.forget_tables();
  }
  if (passes_whole(batch)) return writer_.forward(batch.bytes, batch.header);

  decoder_.decode(batch);
  const bool was_in_transaction = IsTransactionState();
  for (const format::Batch::Section& section : batch.sections) {
    if (section.transaction.commit_scn <= writer_.position()) continue;
    writer_.begin(section.transaction);
    messages::deliver(runtime::my_arguments().process_id, source_database_, section);
    for (const format::ControlMessage& message : section.messages) writer_.add(message);
    for (format::Change& change : section.changes) write(change, section.transaction);
    if (!batch.header.is_continued) writer_.commit();
  }
  if (!batch.header.is_continued) writer_.advance(batch.header.end_scn);
  batch.large_values.clear();
  if (IsTransactionState() && !was_in_transaction) pg::commit_transaction();
}

}  // namespace streams::propagation
