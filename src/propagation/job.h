#pragma once

#include "propagation/schedule.h"
#include "pg/wait.h"

namespace streams::propagation {

// A propagation's view of its job. Of those that share one, the first to see a window end chooses the next.
class Job {
 public:
  explicit Job(std::int32_t process_id) : process_id_(process_id) { reload(); }

  void reload();

  // Whether a new transaction may be sent now. Call it between transactions.
  bool is_open();

  // How long the last answer holds, unless the job is changed; at most `limit`.
  pg::Milliseconds time_left(pg::Milliseconds limit) const;

 private:
  void choose_next_window();

  std::int32_t process_id_;
  std::int32_t job_id_ = 0;
  Schedule schedule_;
  JobVerdict verdict_;
};

}  // namespace streams::propagation
