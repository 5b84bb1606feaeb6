#include "pg/server.h"

#include "capture/preparers.h"

#include "pg/memory.h"
#include "pg/query.h"

namespace streams::capture {
namespace {

// One that ends while it starts is replaced, but not for ever: the capture can do without it.
constexpr int kStartAttempts = 3;

}  // namespace

void Preparers::start(const runtime::Worker& worker, Scn start, std::uint32_t parallelism) {
  if (parallelism == 1) return;
  const pg::MemoryScope lasting(TopMemoryContext);
  dsm_segment* segment = pg::call([&] { return dsm_create(PreparerBoard::bytes_for(parallelism - 1), 0); });
  board_ = new (dsm_segment_address(segment))
      PreparerBoard{.start = start, .capture = pg::this_process(), .capture_number = worker.state().number, .seats{}};
  const auto seat_count =
      std::min<std::int64_t>(parallelism - 1, pg::query_value<std::int64_t>("SELECT streams_catalog.spare_slots()"));
  bool has_lost_one = false;
  for (int attempt = 0; attempt < kStartAttempts; ++attempt) {
    for (std::size_t seat = 0; std::cmp_less(seat, seat_count); ++seat) {
      if (!board_->seats.at(seat).is_taken()) launch(worker, segment, seat);
    }
    has_lost_one = !await_starts();
  }
  for (std::size_t i = 0; i < members_.size(); ++i) members_[i].seat->share = i + 1;
  board_->share_count = share().count;
  if (share().count == parallelism) return;
  pg::report(
      WARNING, cat("capture ", worker.name(), " runs with parallelism ", share().count, " instead of ", parallelism),
      cat(has_lost_one ? "A preparer kept ending while it started, and the server's log may tell why."
                       : "Each further process needs one of max_worker_processes and one of max_replication_slots.",
          " The capture tries again when it next starts."));
}

void Preparers::launch(const runtime::Worker& worker, dsm_segment* segment, std::size_t seat) {
  shm_mq_handle* queue = pg::call([&] {
    shm_mq* created = shm_mq_create(board_->queue_of(seat), PreparerBoard::kQueueBytes);
    shm_mq_set_receiver(created, MyProc);
    return shm_mq_attach(created, segment, nullptr);
  });
  const auto process = runtime::ChildWorker::start(
      "preparer", "streams_preparer_main",
      {MyDatabaseId, worker.id(), dsm_segment_handle(segment), static_cast<std::uint32_t>(seat)});
  if (!process) return;
  process->end_with_this_process();
  members_.push_back({*process, &board_->seats.at(seat), queue});
}

bool Preparers::await_starts() {
  for (const Member& member : members_) {
    while (!member.seat->is_taken() && member.process.is_alive()) pg::wait(std::chrono::seconds(1));
  }
  return std::erase_if(members_, [](const Member& member) { return !member.seat->is_taken(); }) == 0;
}

void Preparers::allow(XLogRecPtr readable) {
  if (is_empty() || board_->readable.exchange(readable) == readable) return;
  for (const Member& member : members_) pg::wake(member.seat->waiter);
}

bool Preparers::Member::receive() {
  Size size = 0;
  void* bytes = nullptr;
  if (pg::call([&] { return shm_mq_receive(queue, &size, &bytes, false); }) != SHM_MQ_SUCCESS) return false;
  if (decoder.has_too_many_tables()) decoder.forget_tables();
  batch.bytes.assign(static_cast<const char*>(bytes), size);
  decoder.decode(batch);
  next_section = 0;
  return true;
}

bool Preparers::collect(TransactionId xid, Scn commit_scn, core::BatchWriter& writer) {
  const std::uint32_t owner = share().owner_of(xid);
  if (owner == 0 || commit_scn <= board_->start) return true;
  Member& member = members_[owner - 1];
  do {
    if (member.next_section < member.batch.sections.size()) {
      const core::Batch::Section& section = member.batch.sections[member.next_section];
      if (section.transaction.commit_scn > commit_scn) return true;
      if (section.transaction.xid != xid) throw Failure(sqlstate::kInternal, "a preparer is out of step");
      ++member.next_section;
      writer.begin(section.transaction);
      for (const core::Change& change : section.changes) writer.add(change);
      if (member.batch.header.is_continued) continue;
      writer.commit();
    }
    if (member.batch.header.boundary() >= commit_scn) return true;
  } while (member.receive());
  return false;
}

std::uint64_t Preparers::change_count() const {
  std::uint64_t count = 0;
  for (const Member& member : members_) count += member.seat->changes;
  return count;
}

}  // namespace streams::capture
