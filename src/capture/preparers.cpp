#include "pg/server.h"

#include "capture/preparers.h"

#include "pg/memory.h"
#include "capture/queries.h"

namespace streams::capture {
namespace {

// A preparer that exits while it starts is replaced, up to this many times. The capture can run without it.
constexpr int kStartAttempts = 3;

}  // namespace

void Preparers::start(const runtime::Worker& worker, Scn start, std::uint32_t parallelism) {
  if (parallelism == 1) return;
  runtime::HelperPool pool(kPreparerKind, worker.id(), parallelism - 1);
  state_ = new (pool.state()) PreparerState{
      .start = start, .capture = pg::this_process(), .capture_number = worker.state().number, .preparers{}};
  const auto is_ready = [&](std::size_t number) { return state_->preparers.at(number).is_ready(); };
  const auto wanted = std::min<std::int64_t>(parallelism - 1, queries::spare_slots());
  bool has_lost_one = false;
  for (int attempt = 0; attempt < kStartAttempts; ++attempt) {
    for (std::size_t number = 0; std::cmp_less(number, wanted); ++number) {
      if (!is_ready(number)) pool.launch(number);
    }
    has_lost_one = !pool.await_ready(is_ready);
  }
  for (const runtime::HelperPool::Helper& helper : pool.helpers()) {
    members_.push_back({&state_->preparers.at(helper.number), helper.queue});
    members_.back().shared->share = members_.size();
  }
  state_->share_count = share().count;
  if (share().count == parallelism) return;
  pg::report(
      WARNING, cat("capture ", worker.name(), " runs with parallelism ", share().count, " instead of ", parallelism),
      cat(has_lost_one ? "A preparer kept ending while it started, and the server's log may tell why."
                       : "Each further process needs one of max_worker_processes and one of max_replication_slots.",
          " The capture tries again when it next starts."));
}

void Preparers::allow(XLogRecPtr readable) {
  if (is_empty() || state_->readable.exchange(readable) == readable) return;
  for (const Member& member : members_) pg::wake(member.shared->waiter);
}

bool Preparers::Member::receive() {
  const std::optional<std::string_view> message = queue.receive();
  if (!message) return false;
  if (decoder.has_too_many_tables()) decoder.forget_tables();
  batch.bytes = *message;
  decoder.decode(batch);
  next_section = 0;
  return true;
}

bool Preparers::collect(TransactionId xid, Scn commit_scn, format::BatchWriter& writer) {
  const std::uint32_t owner = share().owner_of(xid);
  if (owner == 0 || commit_scn <= state_->start) return true;
  Member& member = members_[owner - 1];
  do {
    if (member.next_section < member.batch.sections.size()) {
      const format::Batch::Section& section = member.batch.sections[member.next_section];
      if (section.transaction.commit_scn > commit_scn) return true;
      if (section.transaction.xid != xid) throw Failure(sqlstate::kInternal, "a preparer is out of step");
      ++member.next_section;
      writer.begin(section.transaction);
      for (const format::ControlMessage& message : section.messages) writer.add(message);
      for (const format::Change& change : section.changes) writer.add(change);
      if (member.batch.header.is_continued) continue;
      writer.commit();
    }
    if (member.batch.header.boundary() >= commit_scn) return true;
  } while (member.receive());
  return false;
}

std::uint64_t Preparers::change_count() const {
  std::uint64_t count = 0;
  for (const Member& member : members_) count += member.shared->changes;
  return count;
}

}  // namespace streams::capture
