#include "pg/server.h"

#include "apply/applier.h"

#include "apply/oracle_numbers.h"

namespace streams::apply {
namespace {

template <typename Work>
void with_activity(const core::Transaction& transaction, const core::Change* change,
                   std::span<const core::TableName> names, Work&& work) {
  try {
    work();
  } catch (Failure& failure) {
    give_oracle_number(failure);
    failure.activity = activity_of(transaction, change, names);
    throw;
  }
}

}  // namespace

std::string activity_of(const core::Transaction& transaction, const core::Change* change,
                        std::span<const core::TableName> names) {
  std::string activity = cat("source transaction ", transaction.xid, " at SCN ", transaction.commit_scn);
  if (!names.empty()) activity += cat(", ", core::command_name(change->command), " on ", names.front());
  return activity;
}

Target& Applier::target_of(const core::Change& change, std::span<const core::TableName> names) {
  if (const auto known = targets_.find(change.table->id()); known != targets_.end()) return known->second;
  WritePolicy policy = context_.policy();
  policy.is_observed = context_.handlers.observes(names);
  return targets_.try_emplace(change.table->id(), tables_, *change.table, names, policy).first->second;
}

const Handler* Applier::handler_of(const Step& step) const {
  return step.change == nullptr ? nullptr : handlers_.find(*step.change, step.names, pace_);
}

// What follows a DDL statement can be planned only once that has run, and so with a change whose rule may read rows.
void Applier::apply(std::span<const Section> sections, bool is_continued) {
  std::vector<Section> stretch;
  const auto run_stretch = [&](bool goes_on) {
    for (const Step& step : plan(stretch, goes_on)) run(step);
    stretch.clear();
  };
  for (auto [transaction, rest] : sections) {
    if (admission_.may_read_rows(rest)) {
      if (!stretch.empty()) run_stretch(stretch.back().transaction == transaction);
      tables_.flush();
    }
    while (const std::size_t count = core::count_through_ddl(rest)) {
      stretch.push_back({transaction, rest.first(count)});
      rest = rest.subspan(count);
      run_stretch(true);
    }
    stretch.push_back({transaction, rest});
  }
  run_stretch(is_continued);
}

std::span<const Applier::Step> Applier::plan(std::span<const Section> sections, bool is_continued) {
  refresh_snapshot();
  steps_.clear();
  admission_.let_go();
  net_effect_.barrier();
  for (const Section& section : sections) {
    plan(section);
    const bool goes_on = &section == &sections.back() ? is_continued : (&section)[1].transaction == section.transaction;
    if (goes_on) continue;
    steps_.push_back({nullptr, {}, &section.transaction});
    // Deferred triggers fire here, and must not see the updates of later transactions.
    if (std::exchange(may_have_deferred_, false)) net_effect_.barrier();
  }
  if (const auto hit = held_.look()) throw hit->failure();
  return steps_;
}

void Applier::run(const Step& step) {
  with_activity(*step.transaction, step.change, step.names, [&] { take(step); });
}

void Applier::plan(const Section& section) {
  for (core::Change& change : section.changes) {
    with_activity(section.transaction, &change, {}, [&] {
      admitted_.clear();
      admission_.admit(change, section.transaction, admitted_);
      for (const auto& [taken, names] : admitted_) {
        if (!admission_.is_for_copy()) held_.note(*taken, names);
        if (!is_merged(*taken, names)) steps_.push_back({taken, names, &section.transaction});
      }
    });
  }
}

bool Applier::is_merged(core::Change& change, std::span<const core::TableName> names) {
  if (pace_ == Pace::Careful) return false;
  // A table whose changes a handler takes need not exist here.
  const bool has_no_target =
      core::is_truncate(change.command) || change.table->is_ddl || handlers_.find(change, names, pace_) != nullptr;
  Target* target = has_no_target ? nullptr : &target_of(change, names);
  if (target == nullptr || target->may_observe()) {
    may_have_deferred_ = true;
    net_effect_.barrier();
    return false;
  }
  // A change that merges into another is never applied itself.
  target->check_rights(change.command);
  const TablePlan& table = target->plan();
  if (table.allows_merging) return net_effect_.absorb(change, table.table_id, table.longest_hidden_value);
  net_effect_.barrier(table.table_id);
  return false;
}

void Applier::take(const Step& step) {
  pg::check_interrupts();
  tag::before_write();
  run_truncation_before(step);
  if (step.change != nullptr) handlers_.note_change();
  const Handler* handler = handler_of(step);
  if (step.is_truncate() && handler == nullptr) return truncation_.add(*step.change, step.names);
  const pg::MemoryScope scope(row_memory_);
  if (step.change == nullptr) {
    handlers_.end_source_transaction(*step.transaction);
    tables_.end_source_transaction();
  } else if (step.change->table->is_ddl) {
    take_ddl(step, handler);
  } else if (handler != nullptr) {
    // The server truncates no table that is open.
    if (step.is_truncate()) close_tables();
    handlers_.take(*handler, *step.change, step.names, *step.transaction);
  } else {
    target_of(*step.change, step.names).apply(*step.change, *step.transaction, pace_);
  }
  row_memory_.reset();
}

void Applier::take_ddl(const Step& step, const Handler* handler) {
  if (handler == nullptr) {
    if (!ddl_.add(*step.change, step.transaction->commit_scn)) run_ddl();
    return;
  }
  clear_the_way_for_ddl();
  handlers_.take(*handler, *step.change, step.names, *step.transaction);
  ddl::update_instantiations(ddl::Statement(*step.change), context_.source_database, step.transaction->commit_scn);
}

void Applier::run_ddl() {
  clear_the_way_for_ddl();
  const pg::MemoryScope scope(row_memory_);
  ddl_.run(context_);
}

// The server alters no table that is open or has deferred work, and a deferred check names a row by its place.
void Applier::clear_the_way_for_ddl() {
  tables_.end_source_transaction();
  close_tables();
  admission_.expire();
}

void Applier::run_truncation_before(const Step& step) {
  if (!ddl_.is_empty() && (step.change == nullptr || !ddl_.can_take(*step.change))) run_ddl();
  if (truncation_.is_empty()) return;
  if (step.is_truncate() && truncation_.can_take(*step.change) && handler_of(step) == nullptr) return;
  close_tables();
  const pg::MemoryScope scope(row_memory_);
  truncation_.run(tables_, context_.user);
}

void Applier::close_tables() {
  tables_.flush();
  for (auto& entry : targets_) entry.second.close();
  targets_.clear();
  tables_.close();
}

void Applier::finish() { close_tables(); }

}  // namespace streams::apply
