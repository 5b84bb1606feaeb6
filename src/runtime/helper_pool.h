// Helper processes: a capture's preparers and an apply's servers.
//
// A worker and its helpers share one dynamic segment, which holds some state of the caller's and then a one-way message
// queue for each helper. Helpers keep nothing durable and never outlive their worker, so a crash leaves nothing of a
// pool to clean up.
#pragma once

#include "runtime/background.h"

namespace streams::runtime {

struct HelperKind {
  enum class Flow { ToHelper, FromHelper };

  // As describe_worker() takes them.
  const char* role;
  const char* entry;
  Flow flow;
  std::size_t state_bytes;
  std::size_t queue_bytes;
};

// One end of a helper's message queue.
class HelperQueue {
 public:
  HelperQueue(void* queue, dsm_segment* segment, bool is_sender);

  // Waits for room. False if the other end has gone.
  bool send(std::string_view message) const;

  // Empty if the other end has gone. The message lasts until the next call. With no `idle` it waits on the latch.
  std::optional<std::string_view> receive(const std::function<void()>& idle = {}) const;

  void detach() const;

 private:
  shm_mq_handle* handle_;
};

// The worker's side.
class HelperPool {
 public:
  struct Helper {
    // Which of the pool's queues it has, from zero.
    std::size_t number;
    ChildWorker process;
    HelperQueue queue;
  };

  // Makes the segment. The caller constructs its state there before it launches anybody.
  HelperPool(const HelperKind& kind, std::int32_t process_id, std::size_t capacity);

  void* state() const { return dsm_segment_address(segment_); }
  const std::vector<Helper>& helpers() const { return helpers_; }

  // False if no background worker is free.
  bool launch(std::size_t number);

  // Waits until each helper is ready or has ended. Forgets those that never got ready, and returns whether all did.
  bool await_ready(const std::function<bool(std::size_t number)>& is_ready);

  // Detaches the queues, which tells the helpers to exit, waits for that, and frees the segment.
  void stop();

 private:
  HelperKind kind_;
  std::int32_t process_id_;
  dsm_segment* segment_;
  std::vector<Helper> helpers_;
};

// A helper's side.
struct HelperAttachment {
  // Empty if the pool is gone.
  static std::optional<HelperAttachment> attach(const HelperKind& kind);

  std::size_t number;
  void* state;
  HelperQueue queue;
};

}  // namespace streams::runtime
