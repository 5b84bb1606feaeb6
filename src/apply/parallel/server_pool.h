#pragma once

#include "apply/parallel/shared_state.h"
#include "runtime/worker.h"

namespace streams::apply {

// An apply's servers, as its coordinator sees them. They run only while there is a backlog, and never take the last
// free background worker.
class ServerPool {
 public:
  explicit ServerPool(runtime::Worker& worker) : worker_(worker) {}

  // Call these three only while no group is open.
  void reload();
  // Whether there are servers to take groups. If not, it may start them for the next time.
  bool ensure_running();
  void dismiss_if_unused();

  bool is_wanted() const { return parallelism_ > 1; }
  bool is_started() const { return pool_.has_value(); }
  SharedState& shared() const { return *shared_; }

  // An idle server, if the shared state has room for another group.
  std::optional<std::size_t> free_server() const;

  // Numbers the group and sends it. Its batches must follow at once.
  GroupNumber assign(std::size_t server, Assignment assignment);
  void send(std::size_t server, std::string_view bytes) const;

  // Throws if a server has ended with a group in hand, which may or may not have committed.
  void check_health() const;

 private:
  void start();
  void dismiss();
  bool is_busy(std::size_t server) const;
  bool has_lost_a_server() const;
  [[noreturn]] void refuse_loss() const;

  runtime::Worker& worker_;
  std::size_t parallelism_ = 1;
  std::optional<runtime::HelperPool> pool_;
  SharedState* shared_ = nullptr;
  // For each server, the last group that it was given.
  std::vector<GroupNumber> groups_;
  GroupNumber last_group_ = 0;
  pg::Clock::time_point last_use_;
  pg::Clock::time_point next_start_;
  std::optional<std::size_t> reported_shortage_;
};

}  // namespace streams::apply
