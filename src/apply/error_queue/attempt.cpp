#include "pg/server.h"

#include "apply/error_queue/attempt.h"

#include "apply/mapping/oracle_numbers.h"

namespace streams::apply {

void Attempt::blame(Failure failure, std::int64_t message_number) const {
  if (failure.activity.empty()) failure.activity = activity_of(transaction_);
  throw Cause(failure, transaction_.commit_scn, message_number);
}

void Attempt::blaming(const std::function<void()>& work) {
  try {
    work();
  } catch (const Failure& failure) {
    if (!is_transactions_fault(failure) || !IsTransactionOrTransactionBlock()) throw;
    blame(failure, applier_.message_number());
  }
}

// Only admitted changes are stored in the error queue. So a rule that fails stops the apply, instead of queuing the
// transaction.
void Attempt::admit(std::span<format::Change> changes) {
  admission_.release();
  admitted_.clear();
  try {
    for (format::Change& change : changes) admission_.admit(change, transaction_, admitted_);
  } catch (Failure& failure) {
    failure.activity = activity_of(transaction_);
    if (failure.oracle_number != kNoInstantiationScn) throw;
    blame(failure, applied_ + std::ssize(admitted_) + 1);
  }
}

// What follows a DDL statement, and a table event, can be admitted only once all before it has run.
void Attempt::add(std::span<format::Change> changes) {
  while (const std::size_t count = count_to_barrier(changes)) {
    add_stretch(changes.first(count));
    changes = changes.subspan(count);
  }
  add_stretch(changes);
}

void Attempt::add_stretch(std::span<format::Change> changes) {
  if (starts_with_table_event(changes)) blaming([&] { applier_.write_pending(); });
  admit(changes);
  for (const auto& [change, names] : admitted_) blocked_.note(*change, names);
  if (const auto hit = blocked_.first_blocked()) {
    Failure failure = hit->failure();
    failure.activity = activity_of(transaction_, admitted_[hit->index].change, admitted_[hit->index].names);
    blame(failure, applied_ + static_cast<std::int64_t>(hit->index) + 1);
  }
  refresh_snapshot();
  blaming([&] {
    for (const Admitted& admitted : admitted_) applier_.apply(++applied_, admitted);
    applier_.flush();
  });
}

void Attempt::finish(const std::function<void()>& commit) {
  blaming([&] {
    applier_.finish();
    commit();
  });
}

}  // namespace streams::apply
