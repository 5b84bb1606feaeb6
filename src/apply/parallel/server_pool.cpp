#include "pg/server.h"

#include "apply/parallel/server_pool.h"

#include "pg/memory.h"
#include "pg/query.h"

namespace streams::apply {
namespace {

// How long servers outlast their last group, and how soon the coordinator asks again when it got none.
constexpr std::chrono::seconds kIdleTimeout{10};
// Servers that cannot start are not launched anew for every group.
constexpr std::chrono::seconds kPauseAfterLoss{1};

}  // namespace

STREAMS_EXPORT void streams_reserve_main(Datum /*argument*/) {
  pg::entry([] {
    pg::call([] {
      pqsignal(SIGTERM, SignalHandlerForShutdownRequest);
      BackgroundWorkerUnblockSignals();
    });
    while (ShutdownRequestPending == 0) pg::wait(kIdleTimeout);
  });
}

void ServerPool::reload() {
  const auto parallelism = static_cast<std::size_t>(worker_.parameters().number("PARALLELISM"));
  if (std::exchange(parallelism_, parallelism) == parallelism) return;
  dismiss();
  next_start_ = {};
  reported_shortage_.reset();
}

bool ServerPool::ensure_running() {
  last_use_ = pg::Clock::now();
  if (!pool_) {
    if (last_use_ >= next_start_) start();
    return false;
  }
  const auto is_ready = [&](std::size_t server) {
    return shared_->counters_of(server).activity != runtime::ServerActivity::Initializing;
  };
  if (!pool_->await_ready(is_ready) || has_lost_a_server()) {
    dismiss();
    next_start_ = pg::Clock::now() + kPauseAfterLoss;
    return false;
  }
  ++shared_->dispatch_rounds;
  return true;
}

void ServerPool::start() {
  try {
    pool_.emplace(kServerKind, worker_.id(), parallelism_);
  } catch (const Failure& failure) {
    pg::abort_transaction();
    pg::report(WARNING, cat("apply ", worker_.name(), " runs without servers: ", failure.message));
    next_start_ = pg::Clock::now() + kIdleTimeout;
    return;
  }
  shared_ = new (pool_->state()) SharedState{.coordinator = &worker_.state()};
  last_group_ = 0;
  // This process does nothing. It occupies one background worker while the servers start, so that one stays free
  // afterwards.
  const auto reserve = runtime::ChildWorker::start("reserve", "streams_reserve_main", {});
  if (reserve) reserve->end_with_this_process();
  for (std::uint32_t server = 0; reserve && server < parallelism_; ++server) {
    shared_->counters_of(server).activity = runtime::ServerActivity::Initializing;
    if (!pool_->launch(server)) break;
    groups_.push_back(0);
  }
  if (reserve) reserve->terminate();
  // One server would do no more than the coordinator can.
  if (groups_.size() < 2) {
    dismiss();
    next_start_ = pg::Clock::now() + kIdleTimeout;
  }
  if (groups_.size() == parallelism_ || std::exchange(reported_shortage_, groups_.size()) == groups_.size()) return;
  pg::report(WARNING,
             cat("apply ", worker_.name(), " runs with parallelism ", std::max<std::size_t>(groups_.size(), 1),
                 " instead of ", parallelism_, ", for lack of background workers"),
             runtime::no_free_worker("its servers").hint);
}

void ServerPool::dismiss_if_unused() {
  if (pg::Clock::now() >= last_use_ + kIdleTimeout) dismiss();
}

void ServerPool::dismiss() {
  if (!pool_) return;
  runtime::ApplyCounters& counters = shared_->counters();
  pool_->stop();
  for (std::size_t server = 0; server < groups_.size(); ++server) counters.servers.at(server + 1).pid = 0;
  groups_.clear();
  shared_ = nullptr;
  pool_.reset();
}

bool ServerPool::is_busy(std::size_t server) const {
  return groups_[server] > shared_->settled && shared_->group(groups_[server]).stage < Stage::Committed;
}

bool ServerPool::has_lost_a_server() const {
  return std::ranges::any_of(pool_->helpers(), [](const auto& helper) { return !helper.process.is_alive(); });
}

std::optional<std::size_t> ServerPool::free_server() const {
  if (last_group_ - shared_->settled == kMaxOpenGroups) return std::nullopt;
  for (std::size_t server = 0; server < groups_.size(); ++server) {
    if (!is_busy(server)) return server;
  }
  return std::nullopt;
}

GroupNumber ServerPool::assign(std::size_t server, Assignment assignment) {
  last_use_ = pg::Clock::now();
  groups_[server] = assignment.number = ++last_group_;
  SharedState::Group& group = shared_->group(last_group_);
  group.stage = Stage::Assigned;
  group.end_scn = assignment.end_scn;
  send(server, {reinterpret_cast<const char*>(&assignment), sizeof assignment});
  return last_group_;
}

void ServerPool::send(std::size_t server, std::string_view bytes) const {
  if (!pool_->helpers()[server].queue.send(bytes)) refuse_loss();
}

void ServerPool::check_health() const {
  for (const runtime::HelperPool::Helper& helper : pool_->helpers()) {
    if (!helper.process.is_alive() && is_busy(helper.number)) refuse_loss();
  }
}

void ServerPool::refuse_loss() const {
  constexpr std::string_view kAdministratorShutdown = "57P01";
  throw Failure(kAdministratorShutdown, cat("a server of apply ", worker_.name(), " has ended unexpectedly"),
                "The server's log may tell why. The apply starts again by itself.");
}

}  // namespace streams::apply
