// What an apply adds to each commit in a group of three or more.
//
// There a change can overtake one of another member that it depends on. Mostly that does no harm, since stamps commute.
// So each apply tells the others how far it has come, in its own database's stream and ahead of whatever the
// application then writes. A transaction that fails waits, as long as its source had seen more than has been applied
// here.
//
// A member may also die when its changes have reached only some. So the batches are kept until all have them.
#pragma once

#include "pg/server.h"

#include "format/batch_decoder.h"

namespace streams::apply::member {

class MemberLane {
 public:
  MemberLane(std::int32_t apply_id, std::string source) : apply_id_(apply_id), source_(std::move(source)) {}

  // These in the transaction that applies the batch.
  void keep(const format::Batch& batch, Scn boundary) const;
  void tell_position(Scn position) const;

  // Once its sections up to the position are committed.
  void note_messages(const format::Batch& batch, Scn position);

  // Whether the source's next transaction may depend on changes that are not here yet. A restart forgets that, and
  // the transaction is then queued until they are.
  bool is_early() const;

 private:
  std::int32_t apply_id_;
  std::string source_;
  // The positions of the source's applies.
  std::map<std::string, Scn, std::less<>> seen_;
};

}  // namespace streams::apply::member
