#pragma once

#include "apply/error_queue/cause.h"
#include "apply/transaction/blocked_rows.h"
#include "apply/error_queue/numbered_applier.h"

namespace streams::errors {

// The try that decides whether a source transaction is applied or queued. It throws a Cause for a failure that is the
// transaction's own, and any other as it is.
class Attempt {
 public:
  Attempt(apply::Admission& admission, const apply::ApplyContext& context, const core::Transaction& transaction)
      : admission_(admission),
        transaction_(transaction),
        held_(context.id),
        applier_(admission, context, transaction) {}

  void add(std::span<core::Change> changes);

  // `commit` ends the local transaction, which may run deferred code too.
  void finish(const std::function<void()>& commit);

 private:
  void add_stretch(std::span<core::Change> changes);
  void admit(std::span<core::Change> changes);
  [[noreturn]] void blame(Failure failure, std::int64_t message_number) const;
  void blaming(const std::function<void()>& work);

  apply::Admission& admission_;
  core::Transaction transaction_;
  HeldRows held_;
  NumberedApplier applier_;
  std::vector<apply::Admitted> admitted_;
  // The messages before those in `admitted_`.
  std::int64_t applied_ = 0;
};

}  // namespace streams::errors
