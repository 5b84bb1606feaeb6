#pragma once

#include "apply/parallel/shared_state.h"
#include "runtime/background.h"
#include "runtime/worker.h"

namespace streams::parallel {

// An apply's servers, as its coordinator sees them. They run only while there is a backlog, and never take the last
// free background worker.
class ServerPool {
 public:
  explicit ServerPool(runtime::Worker& worker) : worker_(worker) {}

  // Call these three only while no group is open.
  void reload();
  // Whether there are servers to take groups. If not, it may start them for the next time.
  bool muster();
  void dismiss_if_unused();

  bool is_wanted() const { return parallelism_ > 1; }
  Board& board() const { return *board_; }

  // A server with no group in hand, if the board has room for another.
  std::optional<std::size_t> free_seat() const;

  // Numbers the group and sends it. Its batches must follow at once.
  GroupNumber assign(std::size_t seat, Assignment assignment);
  void send(std::size_t seat, std::string_view bytes) const;

  // Throws if a server has ended with a group in hand, which may or may not have committed.
  void check_health() const;

 private:
  struct Member {
    runtime::ChildWorker process;
    shm_mq_handle* queue;
    GroupNumber group;
  };

  void start();
  void dismiss();
  bool is_busy(const Member& member) const;
  [[noreturn]] void refuse_loss() const;

  runtime::Worker& worker_;
  std::size_t parallelism_ = 1;
  dsm_segment* segment_ = nullptr;
  Board* board_ = nullptr;
  std::vector<Member> members_;
  GroupNumber last_group_ = 0;
  pg::Clock::time_point last_use_;
  pg::Clock::time_point next_start_;
  std::optional<std::size_t> reported_shortage_;
};

}  // namespace streams::parallel
