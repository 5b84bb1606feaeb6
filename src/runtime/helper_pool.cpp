#include "pg/server.h"

#include "runtime/helper_pool.h"

#include "pg/memory.h"
#include "pg/wait.h"

namespace streams::runtime {
namespace {

std::size_t offset_of_queue(const HelperKind& kind, std::size_t number) {
  return MAXALIGN(kind.state_bytes) + number * kind.queue_bytes;
}

void* address_of_queue(const HelperKind& kind, dsm_segment* segment, std::size_t number) {
  return static_cast<char*>(dsm_segment_address(segment)) + offset_of_queue(kind, number);
}

}  // namespace

HelperQueue::HelperQueue(void* queue, dsm_segment* segment, bool is_sender) {
  const pg::MemoryScope lasting(TopMemoryContext);
  handle_ = pg::call([&] {
    (is_sender ? shm_mq_set_sender : shm_mq_set_receiver)(static_cast<shm_mq*>(queue), MyProc);
    return shm_mq_attach(static_cast<shm_mq*>(queue), segment, nullptr);
  });
}

bool HelperQueue::send(std::string_view message) const {
  return pg::call([&] { return shm_mq_send(handle_, message.size(), message.data(), false, true); }) == SHM_MQ_SUCCESS;
}

std::optional<std::string_view> HelperQueue::receive(const std::function<void()>& idle) const {
  for (;; idle()) {
    Size size = 0;
    void* bytes = nullptr;
    const shm_mq_result result = pg::call([&] { return shm_mq_receive(handle_, &size, &bytes, idle != nullptr); });
    if (result == SHM_MQ_SUCCESS) return std::string_view(static_cast<const char*>(bytes), size);
    if (result == SHM_MQ_DETACHED) return std::nullopt;
  }
}

void HelperQueue::detach() const {
  pg::call([&] { shm_mq_detach(handle_); });
}

HelperPool::HelperPool(const HelperKind& kind, std::int32_t process_id, std::size_t capacity)
    : kind_(kind),
      process_id_(process_id),
      segment_(pg::call([&] { return dsm_create(offset_of_queue(kind, capacity), 0); })) {}

bool HelperPool::launch(std::size_t number) {
  const HelperQueue queue(shm_mq_create(address_of_queue(kind_, segment_, number), kind_.queue_bytes), segment_,
                          kind_.flow == HelperKind::Flow::ToHelper);
  const auto process =
      ChildWorker::start(kind_.role, kind_.entry,
                         {MyDatabaseId, process_id_, dsm_segment_handle(segment_), static_cast<std::uint32_t>(number)});
  if (!process) {
    queue.detach();
    return false;
  }
  process->end_with_this_process();
  helpers_.push_back({number, *process, queue});
  return true;
}

bool HelperPool::await_ready(const std::function<bool(std::size_t)>& is_ready) {
  for (const Helper& helper : helpers_) {
    while (!is_ready(helper.number) && helper.process.is_alive()) pg::wait(std::chrono::seconds(1));
  }
  const std::size_t launched = helpers_.size();
  for (const Helper& helper : std::exchange(helpers_, {})) {
    is_ready(helper.number) ? helpers_.push_back(helper) : helper.queue.detach();
  }
  return helpers_.size() == launched;
}

void HelperPool::stop() {
  for (const Helper& helper : helpers_) helper.queue.detach();
  for (const Helper& helper : std::exchange(helpers_, {})) {
    while (helper.process.is_alive()) pg::wait(std::chrono::seconds(1));
  }
  pg::call([&] { dsm_detach(std::exchange(segment_, nullptr)); });
}

std::optional<HelperAttachment> HelperAttachment::attach(const HelperKind& kind) {
  const WorkerArguments arguments = my_arguments();
  dsm_segment* segment = pg::call([&] { return dsm_attach(arguments.segment); });
  if (segment == nullptr) return std::nullopt;
  return HelperAttachment{arguments.helper_number, dsm_segment_address(segment),
                          HelperQueue(address_of_queue(kind, segment, arguments.helper_number), segment,
                                      kind.flow == HelperKind::Flow::FromHelper)};
}

}  // namespace streams::runtime
