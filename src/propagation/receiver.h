#pragma once

#include "format/batch_decoder.h"
#include "queue/publisher.h"
#include "runtime/role_watch.h"

namespace streams::propagation {

// A batch as it travels.
struct WireBatch {
  std::string_view bytes;
  // The batch's length if `bytes` is its LZ4 block; else zero.
  std::int32_t uncompressed_length = 0;
};

// What a receiver answers to each batch, and to each empty one that only asks.
struct Receipt {
  std::string encode() const;
  static Receipt decode(std::string_view bytes);

  // How many batches it has taken since it was attached. One that it had no room for, and all after, must come again.
  std::uint64_t taken = 0;
  Scn acknowledged = kNoScn;
};

// The far end of one lane of a propagation. It runs in an ordinary backend, or in the propagation itself when the queue
// is local. It never waits, and lets nothing into the queue that a subscriber could not decode.
class Receiver {
 public:
  // The one that this process has attached to the lane.
  static Receiver& of_lane(std::int32_t lane_id);

  Receiver(std::int32_t lane_id, queue::LaneKey lane, Oid sender)
      : lane_id_(lane_id), sender_(sender), publisher_(lane) {}

  Scn start() const { return publisher_.start(); }

  // `sequence` counts the batches from zero.
  Receipt receive(std::uint64_t sequence, WireBatch batch);

 private:
  void check_rights();
  void unpack(WireBatch batch);

  std::int32_t lane_id_;
  Oid sender_;
  // What the last check of the sender's rights knew, and found.
  std::uint64_t generation_ = 0;
  runtime::RoleWatch roles_;
  bool is_queue_started_ = false;

  queue::Publisher publisher_;
  format::BatchDecoder decoder_{format::BatchDecoder::Purpose::Check};
  format::Batch batch_;
  queue::Traffic arrival_;
  std::uint64_t taken_ = 0;
  // Whether batch_ was checked, but the queue had no room. The decoder has state, so it must not see the batch a second
  // time.
  bool has_refused_batch_ = false;
};

}  // namespace streams::propagation
