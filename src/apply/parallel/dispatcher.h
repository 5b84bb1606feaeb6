#pragma once

#include "apply/reader/lane_reader.h"
#include "apply/parallel/server_pool.h"

namespace streams::parallel {

// Hands one lane's backlog to the servers, in groups, and moves the lane's position as they commit.
class Dispatcher {
 public:
  Dispatcher(runtime::Worker& worker, const apply::Limits& limits, apply::LaneReader& reader, ServerPool& pool)
      : worker_(worker), limits_(limits), reader_(reader), pool_(pool) {}

  // Returns false if the next group is the coordinator's own to apply. Else it returns when the backlog has gone, a
  // group has failed, the configuration has changed or the time is up, with no group open.
  bool run(pg::Clock::time_point deadline);

 private:
  // Some batches at the head of the reader, which end with a whole transaction.
  struct Group {
    std::size_t batch_count = 0;
    std::uint64_t transactions = 0;
    core::Bookmark boundary;
    TimestampTz commit_time = 0;
    bool is_full = false;
    GroupNumber number = 0;
  };

  Group next_group();
  void hand_over(std::size_t seat, Group group);
  void settle();
  bool has_failure() const;
  void recover();

  runtime::Worker& worker_;
  const apply::Limits& limits_;
  apply::LaneReader& reader_;
  ServerPool& pool_;
  bool is_serialized_ = true;
  std::deque<Group> open_;
  std::uint64_t open_transactions_ = 0;
  // After a failure the coordinator applies up to here itself, and then so many more groups.
  Scn alone_until_ = core::kNoScn;
  std::size_t groups_alone_ = 0;
  // It doubles with each failure and shrinks with each success, so that a load which keeps failing loses little.
  std::size_t penalty_ = 0;
};

}  // namespace streams::parallel
