#include "pg/server.h"

#include "apply/transaction/applier.h"

#include "apply/mapping/oracle_numbers.h"
#include "apply/transaction/read_ahead.h"
#include "ddl/subject.h"
#include "apply/remote/remote_writer.h"

namespace streams::apply {
namespace {

std::unique_ptr<Writer> writer_for(OpenTables& tables, const ApplyContext& context, Pace pace, bool is_for_copy,
                                   std::size_t lock_share) {
  if (context.far_end) return std::make_unique<remote::RemoteWriter>(context, pace, is_for_copy);
  return std::make_unique<LocalWriter>(tables, context, pace, is_for_copy, lock_share);
}

}  // namespace

std::string activity_of(const format::Transaction& transaction, const format::Change* change,
                        std::span<const format::TableName> names) {
  std::string activity = cat("source transaction ", transaction.xid, " at SCN ", transaction.commit_scn);
  if (!names.empty())
    activity += cat(", ", format::command_name(change->command), " on ", ddl::label_of(names.front()));
  return activity;
}

Applier::Applier(Admission& admission, const ApplyContext& context, Pace pace, std::size_t lock_share)
    : admission_(admission),
      context_(context),
      pace_(pace),
      lock_share_(lock_share),
      writer_(writer_for(tables_, context, pace, admission.is_for_copy(), lock_share)) {}

template <typename Work>
void Applier::with_activity(const format::Transaction& transaction, const format::Change* change,
                            std::span<const format::TableName> names, Work&& work) const {
  try {
    work();
  } catch (Failure& failure) {
    give_oracle_number(failure);
    if (writer_->failed_message() == nullptr) failure.activity = activity_of(transaction, change, names);
    throw;
  }
}

std::optional<std::int64_t> Applier::failed_number() const {
  const Writer::Message* message = writer_->failed_message();
  return message != nullptr ? std::optional(message->number) : std::nullopt;
}

Target& Applier::target_of(const format::Change& change, std::span<const format::TableName> names) {
  check_locks_of_group();
  return dynamic_cast<LocalWriter&>(*writer_).target_of(change, names);
}

void Applier::check_locks_of_group() const {
  if (is_group_ && writer_->locked_tables() + statement_locks_ > lock_share_)
    throw GroupTooLarge("locks too many tables");
}

const Handler* Applier::handler_of(const Step& step) const {
  return step.change == nullptr ? nullptr : handlers_.find(*step.change, step.names, pace_);
}

// Planning reads the tables, so it stops at three kinds of barrier and runs the steps so far: after DDL, before a table
// event, and before a change whose rule may read rows.
void Applier::apply(std::span<const Section> sections, bool is_continued) {
  std::vector<Section> stretch;
  const auto run_stretch = [&](bool goes_on) {
    run(plan(stretch, goes_on));
    writer_->flush_if_full();
    stretch.clear();
  };
  for (const Section& section : sections) {
    const format::Transaction& transaction = section.transaction;
    std::span<format::Change> rest = section.changes;
    admission_.deliver_messages(section);
    const auto write_pending = [&] {
      if (!stretch.empty()) run_stretch(stretch.back().transaction == transaction);
      writer_->flush();
    };
    if (admission_.may_read_rows(rest)) write_pending();
    for (;;) {
      if (starts_with_table_event(rest)) {
        write_pending();
        run_truncation_before({nullptr, {}, &transaction});
      }
      const std::size_t count = count_to_barrier(rest);
      if (count == 0) break;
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
  settled_steps_ = 0;
  admission_.release();
  net_effect_.barrier();
  for (const Section& section : sections) {
    plan(section);
    const bool goes_on = &section == &sections.back() ? is_continued : (&section)[1].transaction == section.transaction;
    if (goes_on || !std::exchange(needs_end_, false)) continue;
    add_in_order({nullptr, {}, &section.transaction});
    // Deferred triggers fire here, and must not see the updates of later transactions.
    if (std::exchange(may_have_deferred_, false)) net_effect_.barrier();
  }
  if (const auto hit = blocked_.first_blocked()) throw hit->failure();
  sort_steps();
  return steps_;
}

void Applier::run(std::span<const Step> steps) {
  ReadAhead read_ahead(steps.size(), [&](std::size_t i, RowPage page) { prefetch(steps[i], page); });
  for (std::size_t i = 0; i < steps.size(); ++i) {
    read_ahead.reach(i);
    run(steps[i]);
  }
}

void Applier::prefetch(const Step& step, RowPage page) {
  if (!OidIsValid(step.place.first)) return;
  const pg::MemoryScope scope(row_memory_);
  writer_->prefetch(*step.change, step.names, page);
  row_memory_.reset();
}

void Applier::run(const Step& step) {
  with_activity(*step.transaction, step.change, step.names, [&] { take(step); });
}

void Applier::plan(const Section& section) {
  if (first_scn_ == kNoScn) first_scn_ = section.transaction.commit_scn;
  is_group_ |= pace_ == Pace::Fast && section.transaction.commit_scn != first_scn_;
  for (format::Change& change : section.changes) {
    with_activity(section.transaction, &change, {}, [&] {
      admitted_.clear();
      admission_.admit(change, section.transaction, admitted_);
      for (const auto& [taken, names] : admitted_) {
        if (!admission_.is_for_copy()) blocked_.note(*taken, names);
        add(*taken, names, section.transaction);
      }
    });
  }
}

void Applier::add(format::Change& change, std::span<const format::TableName> names,
                  const format::Transaction& transaction) {
  const bool may_cut_short = pace_ == Pace::Fast && !keeps_order_ && !admission_.is_written(transaction);
  const Shortcuts* table = may_cut_short ? shortcuts_for(change, names) : nullptr;
  if (table == nullptr) {
    may_have_deferred_ = true;
    net_effect_.barrier();
  } else if (!table->allows_merging) {
    net_effect_.barrier(table->table_id);
  } else if (net_effect_.absorb(change, table->key, table->table_id, table->longest_hidden_value)) {
    return;
  }
  Step step{.change = &change, .names = names, .transaction = &transaction, .position = ++planned_changes_};
  const bool is_sortable = table != nullptr && table->allows_sorting && !writer_->has_clashing_keys();
  if (const std::optional<std::uint64_t> rank = is_sortable ? table->key.sort_prefix(change) : std::nullopt) {
    step.place = {table->root_id, *rank};
    steps_.push_back(step);
    return;
  }
  add_in_order(step);
  needs_end_ = true;
}

// Null if the change may run code that reads other rows, or changes more than a row.
const Shortcuts* Applier::shortcuts_for(const format::Change& change, std::span<const format::TableName> names) {
  // A table whose changes a handler takes need not exist here.
  if (format::is_truncate(change.command) || change.table->is_ddl || handlers_.find(change, names, pace_) != nullptr) {
    return nullptr;
  }
  check_locks_of_group();
  return writer_->shortcuts_for(change, names);
}

void Applier::add_in_order(const Step& step) {
  sort_steps();
  steps_.push_back(step);
  settled_steps_ = steps_.size();
}

// Neighbouring keys share the pages of an index, and one table's rows share their state.
void Applier::sort_steps() {
  const std::span<Step> free = std::span(steps_).subspan(settled_steps_);
  if (!std::ranges::is_sorted(free, {}, &Step::place)) std::ranges::stable_sort(free, {}, &Step::place);
}

void Applier::take(const Step& step) {
  pg::check_interrupts();
  tag::before_write();
  run_truncation_before(step);
  if (admission_.is_written(*step.transaction) && (step.change == nullptr || !step.change->table->is_ddl)) return;
  if (step.change != nullptr) handlers_.note_change();
  if (step.is_truncate() || (step.change != nullptr && step.change->table->is_ddl)) {
    statement_locks_ += kLocksOfStatement;
    check_locks_of_group();
  }
  const Handler* handler = handler_of(step);
  if (step.is_truncate() && handler == nullptr) return truncation_.add(*step.change, step.names);
  const pg::MemoryScope scope(row_memory_);
  if (step.change == nullptr) {
    handlers_.end_source_transaction(*step.transaction);
    writer_->end_source_transaction();
  } else if (step.change->table->is_ddl) {
    take_ddl(step, handler);
  } else if (handler != nullptr) {
    // The server truncates no table that is open.
    if (step.is_truncate()) writer_->close();
    handlers_.take(*handler, *step.change, step.names, *step.transaction);
  } else {
    check_locks_of_group();
    if (pace_ == Pace::RowByRow) {
      writer_->expect([&] {
        return Writer::Message{step.number, activity_of(*step.transaction, step.change, step.names)};
      });
    }
    writer_->write(*step.change, step.names, *step.transaction, step.position);
  }
  row_memory_.reset();
}

void Applier::take_ddl(const Step& step, const Handler* handler) {
  if (handler == nullptr) {
    is_ddl_written_ = admission_.is_written(*step.transaction);
    if (!ddl_.add(*step.change, *step.transaction)) run_ddl();
    return;
  }
  clear_the_way_for_ddl();
  handlers_.take(*handler, *step.change, step.names, *step.transaction);
  ddl::update_instantiations(ddl::Statement(*step.change), context_.source_database, step.transaction->commit_scn);
}

void Applier::run_ddl() {
  clear_the_way_for_ddl();
  const pg::MemoryScope scope(row_memory_);
  ddl_.run(context_, is_ddl_written_ ? nullptr : writer_.get());
}

// The server alters no table that is open or has a trigger pending.
void Applier::clear_the_way_for_ddl() {
  writer_->fire_deferred_triggers();
  writer_->close();
  admission_.expire();
}

void Applier::run_truncation_before(const Step& step) {
  if (!ddl_.is_empty() && (step.change == nullptr || !ddl_.can_take(*step.change))) run_ddl();
  if (truncation_.is_empty()) return;
  if (step.is_truncate() && truncation_.can_take(*step.change) && handler_of(step) == nullptr) return;
  writer_->close();
  const pg::MemoryScope scope(row_memory_);
  writer_->truncate(truncation_);
}

void Applier::pause() { dynamic_cast<LocalWriter&>(*writer_).close_targets(); }

void Applier::finish() { writer_->close(); }

}  // namespace streams::apply
