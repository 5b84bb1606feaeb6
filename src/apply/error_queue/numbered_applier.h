#pragma once

#include "apply/transaction/applier.h"

namespace streams::apply {

// Applies one source transaction row by row, and knows which of its messages a failure belongs to.
class NumberedApplier {
 public:
  NumberedApplier(Admission& admission, const ApplyContext& context, const format::Transaction& transaction)
      : transaction_(transaction), applier_(admission, context, Pace::RowByRow) {}

  void apply(std::int64_t number, const Admitted& admitted);

  // Writes the messages so far, of which some may be waiting to be joined by others.
  void write_pending();

  // Ends the source transaction. What fails here, such as a deferred constraint, counts against the last message.
  void finish();

  // Learns the outcome of the messages so far, apart from those that wait.
  void flush() { applier_.flush(); }
  std::int64_t message_number() const { return applier_.failed_number().value_or(message_number_); }

 private:
  format::Transaction transaction_;
  Applier applier_;
  std::int64_t message_number_ = 0;
};

}  // namespace streams::apply
