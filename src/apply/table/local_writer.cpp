#include "pg/server.h"

#include "apply/table/local_writer.h"

#include "ddl/replay_scope.h"

namespace streams::apply {
namespace {

constexpr std::size_t kWaitingBytes = std::size_t{4} << 20U;
constexpr std::size_t kMostUniqueValueBytes = std::size_t{32} << 20U;

}  // namespace

Target& LocalWriter::target_of(const format::Change& change, Names names) {
  if (tables_.open_indexes() > most_indexes_) close_targets();
  if (const auto known = targets_.find(change.table->id()); known != targets_.end()) return known->second;
  WritePolicy policy = context_.policy();
  policy.is_observed = context_.handlers.observes(names);
  policy.keeps_order = keeps_order_;
  policy.is_for_copy = is_for_copy_;
  policy.is_replayed_on_failure = pace_ == Pace::Fast && !is_for_copy_;
  Target& target = targets_.try_emplace(change.table->id(), tables_, *change.table, names, policy).first->second;
  note_source(target.plan().root_id, target.plan().key_shape);
  return target;
}

member::LateChanges::Adapted LocalWriter::adapt(const format::Change& change, Names names, Scn commit_scn) {
  if (context_.members == 0 || is_for_copy_) return {&change, names};
  return late_changes_.adapt(change, names, commit_scn);
}

void LocalWriter::write(const format::Change& change, Names names, const format::Transaction& transaction,
                        std::uint64_t position) {
  const auto [adapted, adapted_names] = adapt(change, names, transaction.commit_scn);
  if (adapted != nullptr) target_of(*adapted, adapted_names).apply(*adapted, transaction, pace_, position);
  if (tables_.waiting().sorted_bytes >= kWaitingBytes) tables_.flush_all_but_unique_values();
  // These cannot be written before the group's other changes. A short delete may release a long value.
  if (tables_.waiting().unique_values.bytes() >= kMostUniqueValueBytes)
    throw GroupTooLarge("has too many unique values");
}

// A group's change may have to be adapted before it fits its table.
void LocalWriter::prefetch(const format::Change& change, Names names, RowPage page) {
  if (context_.members == 0) target_of(change, names).prefetch(change, page);
}

void LocalWriter::flush_if_full() {
  if (tables_.waiting().unique_values.bytes() >= kWaitingBytes) flush();
}

const Shortcuts* LocalWriter::shortcuts_for(const format::Change& change, Names names) {
  Target& target = target_of(change, names);
  if (target.may_observe()) return nullptr;
  // A change that merges into another is never applied itself.
  target.check_rights(change.command);
  return &target.shortcuts();
}

void LocalWriter::execute(std::span<const ddl::Statement> statements) {
  const ddl::ReplayScope replay;
  ddl::execute(statements, context_.user);
}

void LocalWriter::close() {
  close_targets();
  flush();
  forget_sources();
  late_changes_.confirm();
}

void LocalWriter::close_targets() {
  tables_.flush_all_but_unique_values();
  for (auto& entry : targets_) entry.second.close();
  targets_.clear();
  tables_.close();
}

}  // namespace streams::apply
