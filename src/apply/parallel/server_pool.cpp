#include "pg/server.h"

#include "apply/parallel/server_pool.h"

#include "pg/memory.h"
#include "pg/query.h"

namespace streams::parallel {
namespace {

// How long servers outlast their last group, and how soon the coordinator asks again when it got none.
constexpr std::chrono::seconds kPatience{10};
// Servers that cannot start are not launched anew for every group.
constexpr std::chrono::seconds kPauseAfterLoss{1};

}  // namespace

STREAMS_EXPORT void streams_reserve_main(Datum /*argument*/) {
  pg::entry([] {
    pg::call([] {
      pqsignal(SIGTERM, SignalHandlerForShutdownRequest);
      BackgroundWorkerUnblockSignals();
    });
    while (ShutdownRequestPending == 0) pg::wait(kPatience);
  });
}

void ServerPool::reload() {
  const auto parallelism = static_cast<std::size_t>(worker_.parameters().number("PARALLELISM"));
  if (std::exchange(parallelism_, parallelism) == parallelism) return;
  dismiss();
  next_start_ = {};
  reported_shortage_.reset();
}

bool ServerPool::muster() {
  last_use_ = pg::Clock::now();
  if (members_.empty()) {
    if (last_use_ >= next_start_) start();
    return false;
  }
  for (std::size_t seat = 0; seat < members_.size();) {
    if (!members_[seat].process.is_alive()) {
      dismiss();
      next_start_ = pg::Clock::now() + kPauseAfterLoss;
      return false;
    }
    if (board_->counters_of(seat).activity == runtime::ServerActivity::Initializing) {
      pg::wait(std::chrono::seconds(1));
    } else {
      ++seat;
    }
  }
  ++board_->musters;
  return true;
}

void ServerPool::start() {
  const pg::MemoryScope lasting(TopMemoryContext);
  try {
    segment_ = pg::call([&] { return dsm_create(Board::bytes_for(parallelism_), 0); });
  } catch (const Failure& failure) {
    pg::abort_transaction();
    pg::report(WARNING, cat("apply ", worker_.name(), " runs without servers: ", failure.message));
    next_start_ = pg::Clock::now() + kPatience;
    return;
  }
  board_ = new (dsm_segment_address(segment_)) Board{.coordinator = &worker_.state()};
  last_group_ = 0;
  // It holds one worker back for whatever else the server has to start.
  const auto reserve = runtime::ChildWorker::start("reserve", "streams_reserve_main", {});
  if (reserve) reserve->end_with_this_process();
  for (std::uint32_t seat = 0; reserve && seat < parallelism_; ++seat) {
    shm_mq* queue = shm_mq_create(board_->queue_of(seat), Board::kQueueBytes);
    shm_mq_set_sender(queue, MyProc);
    board_->counters_of(seat).activity = runtime::ServerActivity::Initializing;
    const auto process = runtime::ChildWorker::start("apply server", "streams_apply_server_main",
                                                     {MyDatabaseId, worker_.id(), dsm_segment_handle(segment_), seat});
    if (!process) break;
    process->end_with_this_process();
    members_.push_back({*process, pg::call([&] { return shm_mq_attach(queue, segment_, nullptr); }), 0});
  }
  if (reserve) reserve->terminate();
  // One server would do no more than the coordinator can.
  if (members_.size() < 2) {
    dismiss();
    next_start_ = pg::Clock::now() + kPatience;
  }
  if (members_.size() == parallelism_ || std::exchange(reported_shortage_, members_.size()) == members_.size()) return;
  pg::report(WARNING,
             cat("apply ", worker_.name(), " runs with parallelism ", std::max<std::size_t>(members_.size(), 1),
                 " instead of ", parallelism_, ", for lack of background workers"),
             runtime::no_free_worker("its servers").hint);
}

void ServerPool::dismiss_if_unused() {
  if (pg::Clock::now() >= last_use_ + kPatience) dismiss();
}

void ServerPool::dismiss() {
  if (segment_ == nullptr) return;
  for (const Member& member : members_) pg::call([&] { shm_mq_detach(member.queue); });
  for (std::size_t seat = 0; seat < members_.size(); ++seat) {
    while (members_[seat].process.is_alive()) pg::wait(std::chrono::seconds(1));
    board_->counters_of(seat).pid = 0;
  }
  members_.clear();
  board_ = nullptr;
  pg::call([&] { dsm_detach(std::exchange(segment_, nullptr)); });
}

bool ServerPool::is_busy(const Member& member) const {
  return member.group > board_->settled && board_->group(member.group).stage < Stage::Committed;
}

std::optional<std::size_t> ServerPool::free_seat() const {
  if (last_group_ - board_->settled == core::kMaxOpenGroups) return std::nullopt;
  const auto member = std::ranges::find_if(members_, [&](const Member& each) { return !is_busy(each); });
  return member == members_.end() ? std::nullopt : std::optional<std::size_t>(member - members_.begin());
}

GroupNumber ServerPool::assign(std::size_t seat, Assignment assignment) {
  last_use_ = pg::Clock::now();
  members_[seat].group = assignment.number = ++last_group_;
  Board::Group& group = board_->group(last_group_);
  group.stage = Stage::Handed;
  group.end_scn = assignment.end_scn;
  send(seat, {reinterpret_cast<const char*>(&assignment), sizeof assignment});
  return last_group_;
}

void ServerPool::send(std::size_t seat, std::string_view bytes) const {
  shm_mq_handle* queue = members_[seat].queue;
  if (pg::call([&] { return shm_mq_send(queue, bytes.size(), bytes.data(), false, true); }) != SHM_MQ_SUCCESS) {
    refuse_loss();
  }
}

void ServerPool::check_health() const {
  for (const Member& member : members_) {
    if (!member.process.is_alive() && is_busy(member)) refuse_loss();
  }
}

void ServerPool::refuse_loss() const {
  constexpr std::string_view kAdministratorShutdown = "57P01";
  throw Failure(kAdministratorShutdown, cat("a server of apply ", worker_.name(), " has ended unexpectedly"),
                "The server's log may tell why. The apply starts again by itself.");
}

}  // namespace streams::parallel
