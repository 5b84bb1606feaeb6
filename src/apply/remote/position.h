// Exactly once, over a link.
//
// Each commit of the apply is two: first at the far end, with the rows, and then here, with the lane's position and the
// error queue. Both ends record the last source transaction that was written, and a new connection compares them:
//
//   equal             all is well
//   the far end ahead the second commit was lost. The apply takes those transactions again, but writes none of them.
//   this end ahead    the far end was set back. So is the stream, if it still has the changes; else there is a gap.
//
// Before it looks, the new connection ends the old one and waits for any commit that is on its way. A far end that is
// ahead must have been written from the position here, and by a transaction that the stream brings again. Otherwise
// this database was set back, and that is a gap too.
#pragma once

#include "pg/server.h"

#include "apply/remote/queries.h"
#include "apply/settings/apply_context.h"
#include "link/joined_transaction.h"

namespace streams::apply::remote {

inline link::JoinedTransaction& transaction_at(const FarEnd& end) {
  return link::JoinedTransaction::with(end.server, end.role, end.name);
}

// Of one lane.
class Position {
 public:
  Position(std::int32_t apply_id, std::int32_t lane_id, FarEnd end)
      : apply_id_(apply_id), lane_id_(lane_id), end_(std::move(end)) {}

  // First thing in a transaction. Returns the last SCN that the far end has.
  Scn begin();
  // Before its commit: each source transaction that it covers, and then the lane's new position.
  void note(const format::Transaction& transaction, bool has_changes);
  void save(Scn reached);

 private:
  std::int32_t apply_id_;
  std::int32_t lane_id_;
  FarEnd end_;
  // These hold for that generation of the connection. An abort ends it.
  std::uint64_t generation_ = 0;
  queries::Positions positions_;
  format::Transaction last_changed_;
  bool has_met_far_scn_ = false;
};

}  // namespace streams::apply::remote
