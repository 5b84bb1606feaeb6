#pragma once

#include "apply/transaction/applier.h"

namespace streams::errors {

// Applies one source transaction at the careful pace, and knows which of its messages a failure belongs to.
class NumberedApplier {
 public:
  NumberedApplier(apply::Admission& admission, const apply::ApplyContext& context, const core::Transaction& transaction)
      : transaction_(transaction), applier_(admission, context, apply::Pace::Careful) {}

  void apply(std::int64_t number, const apply::Admitted& admitted);

  // Writes the messages so far, of which some may be waiting to be joined by others.
  void write_pending();

  // Ends the source transaction. What fails here, such as a deferred constraint, counts against the last message.
  void finish();

  std::int64_t message_number() const { return message_number_; }

 private:
  core::Transaction transaction_;
  apply::Applier applier_;
  std::int64_t message_number_ = 0;
};

}  // namespace streams::errors
