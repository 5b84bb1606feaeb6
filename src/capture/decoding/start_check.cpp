#include "pg/server.h"

#include "capture/decoding/start_check.h"

#include "base/failure.h"
#include "capture/decoding/decoding.h"

namespace streams::capture {

void StartCheck::check(LogicalDecodingContext* context, Scn start, const std::string& capture_name) {
  const SnapBuildState state = SnapBuildCurrentState(context->snapshot_builder);
  is_consistent_ = state == SNAPBUILD_CONSISTENT;
  if (!partial_ && state >= SNAPBUILD_FULL_SNAPSHOT) partial_ = open_transactions(context);
  const std::optional<Commit> commit = commit_in(context->reader);
  if (!commit) return;
  const bool is_partial = !partial_ || partial_->erase(commit->transaction.xid) > 0 || !is_consistent_;
  // After an upgrade the slot is newer than `start`, with nothing written in between.
  const Scn needed_from = std::max(start, Scn{MyReplicationSlot->data.confirmed_flush});
  if (!is_partial || commit->is_of_other_database || commit->transaction.commit_scn <= needed_from) return;
  throw gap(cat("the replication slot of capture ", capture_name, " cannot decode the transaction at SCN ",
                commit->transaction.commit_scn));
}

}  // namespace streams::capture
