#include "pg/server.h"

#include "apply/remote/position.h"

#include "base/text.h"
#include "pg/query.h"

namespace streams::apply::remote {

Scn Position::begin() {
  const link::JoinedTransaction& far = transaction_at(end_);
  if (generation_ != far.generation()) {
    positions_ = queries::reconcile(apply_id_, lane_id_);
    if (positions_.is_set_back) {
      pg::commit_transaction();
      throw Failure(sqlstate::kObjectInUse, cat(end_.link_name, " was set back, and gets the changes after SCN ",
                                                positions_.far_scn, " again"));
    }
    generation_ = far.generation();
  }
  return positions_.far_scn;
}

void Position::note(const format::Transaction& transaction, bool has_changes) {
  if (has_changes) last_changed_ = transaction;
  has_met_far_scn_ |=
      transaction.commit_scn == positions_.far_scn && transaction.commit_time == positions_.far_commit_time;
}

void Position::save(Scn reached) {
  const bool catches_up = positions_.own_scn < positions_.far_scn && reached >= positions_.far_scn;
  if (catches_up && !has_met_far_scn_) {
    throw gap(cat(end_.link_name, " has a transaction at SCN ", positions_.far_scn, " that the source does not have"));
  }
  link::JoinedTransaction& far = transaction_at(end_);
  const bool moves = far.has_changes() && last_changed_.commit_scn > positions_.far_scn;
  const Scn far_scn = moves ? last_changed_.commit_scn : positions_.far_scn;
  // With nothing to write, this shows that the far end is still there, and has all that it got.
  const std::array values{end_.name,
                          cat(lane_id_),
                          cat(positions_.far_scn),
                          cat(far_scn),
                          cat(last_changed_.commit_time),
                          cat(positions_.own_scn)};
  far.send(far.ready(queries::kMovePosition), std::vector<std::string_view>(values.begin(), values.end()));
  if (!moves && !catches_up) return;
  queries::save_own_position(apply_id_, lane_id_, far_scn);
  positions_.far_scn = positions_.own_scn = far_scn;
}

}  // namespace streams::apply::remote
