#include "pg/server.h"

#include "apply/worker/error_retries.h"

#include "apply/error_queue/retry.h"
#include "apply/member/queries.h"
#include "apply/transaction/lock_waits.h"
#include "pg/query.h"

namespace streams::apply {
namespace {

bool try_to_execute(std::int64_t error_id, Oid user) {
  pg::begin_transaction();
  try {
    const BriefLockWaits brief;
    if (member::queries::lock_error(error_id)) {
      run_retry(error_id, user);
      member::queries::remove_error(error_id);
      pg::commit_transaction();
      return true;
    }
  } catch (const Failure& failure) {
    if (failure.sqlstate.starts_with("57")) throw;
  }
  pg::abort_transaction();
  return false;
}

}  // namespace

void ErrorRetries::run_if_due(const ApplyContext& context) {
  const auto began = pg::Clock::now();
  if (began < due_) return;
  for (const std::int64_t id : member::queries::errors_to_retry(context.id)) {
    if (try_to_execute(id, context.user))
      pg::report(LOG, cat("transaction ", id, " of the error queue has been applied"));
  }
  const auto now = pg::Clock::now();
  due_ = now + std::max<pg::Clock::duration>(std::chrono::milliseconds(500), 9 * (now - began));
}

}  // namespace streams::apply
