#include "pg/server.h"

#include "apply/error_queue/numbered_applier.h"

namespace streams::apply {

void NumberedApplier::apply(std::int64_t number, const Admitted& admitted) {
  const Applier::Step step{admitted.change, admitted.names, &transaction_, {}, number};
  applier_.run_truncation_before(step);
  message_number_ = number;
  applier_.run(step);
}

void NumberedApplier::write_pending() {
  applier_.run_truncation_before({nullptr, {}, &transaction_});
  applier_.finish();
}

void NumberedApplier::finish() {
  applier_.run({nullptr, {}, &transaction_});
  applier_.finish();
}

}  // namespace streams::apply
