#pragma once

#include "apply/error_queue/cause.h"
#include "apply/transaction/blocked_rows.h"
#include "apply/error_queue/numbered_applier.h"

namespace streams::apply {

// The attempt that decides whether a source transaction is applied or queued. A failure that is the transaction's own
// fault is thrown as a Cause, and any other unchanged.
class Attempt {
 public:
  Attempt(Admission& admission, const ApplyContext& context, const format::Transaction& transaction)
      : admission_(admission),
        transaction_(transaction),
        blocked_(context.id),
        applier_(admission, context, transaction) {}

  void add(std::span<format::Change> changes);

  // `commit` ends the local transaction, which may run deferred code too.
  void finish(const std::function<void()>& commit);

 private:
  void add_stretch(std::span<format::Change> changes);
  void admit(std::span<format::Change> changes);
  [[noreturn]] void blame(Failure failure, std::int64_t message_number) const;
  void blaming(const std::function<void()>& work);

  Admission& admission_;
  format::Transaction transaction_;
  BlockedRows blocked_;
  NumberedApplier applier_;
  std::vector<Admitted> admitted_;
  // The messages before those in `admitted_`.
  std::int64_t applied_ = 0;
};

}  // namespace streams::apply
