#pragma once

#include "apply/reader/lane_reader.h"
#include "apply/parallel/server_pool.h"

namespace streams::apply {

// Hands one lane's backlog to the servers, in groups, and moves the lane's position as they commit.
class Dispatcher {
 public:
  Dispatcher(runtime::Worker& worker, const Limits& limits, LaneReader& reader, ServerPool& pool)
      : worker_(worker), limits_(limits), reader_(reader), pool_(pool) {}

  // Returns false if the next group is the coordinator's own to apply. Else it returns when the backlog has gone, a
  // group has failed, the configuration has changed or the time is up, with no group open.
  bool run(pg::Clock::time_point deadline);
  // Call it with what the coordinator has then applied.
  void note_own_work(std::size_t bytes, pg::Clock::duration took);

 private:
  // Some batches at the head of the reader, which end with a whole transaction.
  struct Group {
    std::size_t batch_count = 0;
    std::uint64_t transactions = 0;
    queue::Bookmark boundary;
    TimestampTz commit_time = 0;
    bool is_full = false;
    GroupNumber number = 0;
  };

  Group next_group();
  bool is_worth_servers() const;
  void hand_over(std::size_t server, Group group);
  void retire_committed();
  bool has_failure() const;
  void recover();

  runtime::Worker& worker_;
  const Limits& limits_;
  LaneReader& reader_;
  ServerPool& pool_;
  bool is_serialized_ = true;
  std::deque<Group> open_;
  std::uint64_t open_transactions_ = 0;
  // After a failure the coordinator applies up to here itself, and then so many more groups.
  Scn serial_until_ = kNoScn;
  std::size_t serial_groups_ = 0;
  // How many groups the coordinator applies itself after a failure. It doubles with each failure and shrinks with each
  // success, so that a load which keeps failing wastes little work.
  std::size_t penalty_ = 0;
  // Whether the coordinator's present group is one of a backlog. A lone transaction says nothing of its pace.
  bool is_in_backlog_ = false;
  std::chrono::duration<double> own_time_per_byte_{};
};

}  // namespace streams::apply
