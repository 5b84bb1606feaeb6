#include "queue/queue_pool.h"

#include <algorithm>
#include <utility>

namespace streams::queue {
namespace {

bool is_open(const Lane& lane) { return lane.log.serial != 0; }

}  // namespace

std::size_t QueuePool::bytes_for(std::size_t page_count) { return sizeof(State) + PagePool::bytes_for(page_count); }

QueuePool::QueuePool(void* memory, std::size_t page_count, SpillStore& store)
    : state_(static_cast<State*>(memory)), pages_(state_ + 1, page_count, store) {}

void QueuePool::initialize() {
  state_->last_serial = 0;
  state_->lanes_in_reach = 0;
  pages_.initialize();
}

Lane* QueuePool::find(LaneKey key) {
  for (Lane& lane : lanes()) {
    if (is_open(lane) && lane.key == key) return &lane;
  }
  return nullptr;
}

void QueuePool::wake(Waiter& waiter) {
  if (waiter != Waiter::None) woken_.push_back(std::exchange(waiter, Waiter::None));
}

Lane* QueuePool::open(const LaneOutline& outline) {
  const auto index = static_cast<std::size_t>(std::ranges::find_if_not(lanes(), is_open) - lanes().begin());
  if (index == kMaxLanes) return nullptr;
  state_->lanes_in_reach = std::max(state_->lanes_in_reach, index + 1);
  Lane& lane = *new (&state_->lanes[index]) Lane;
  lane.key = outline.key;
  lane.id = outline.id;
  lane.queue_id = outline.queue_id;
  const std::uint64_t start = outline.stored.offset;
  lane.log = {.serial = ++state_->last_serial, .head = start, .memory_start = start, .tail = start};
  lane.position = format::StreamPosition(std::max(outline.floor, outline.stored.scn));
  lane.released_scn = outline.floor;
  return &lane;
}

void QueuePool::close(Lane& lane) {
  pages_.drop_before(lane.log, lane.log.tail);
  wake(lane.publisher_waiter);
  for (Subscriber& subscriber : lane.subscribers()) wake(subscriber.waiter);
  lane.log.serial = 0;
  lane.key = {};
}

bool QueuePool::mirror(std::uint32_t database, std::span<const LaneOutline> outlines) {
  for (Lane& lane : lanes()) {
    const auto is_this = [&](const LaneOutline& outline) { return outline.key == lane.key; };
    if (is_open(lane) && lane.key.database == database && std::ranges::none_of(outlines, is_this)) close(lane);
  }
  bool has_all = true;
  for (const LaneOutline& outline : outlines) {
    Lane* lane = find(outline.key);
    if (lane == nullptr) lane = open(outline);
    has_all = has_all && lane != nullptr;
    if (lane == nullptr) continue;
    lane->set_subscribers(outline.subscribers);
    // The table is ahead of the lane if its last writer died just after committing.
    const Bookmark stored = outline.stored.offset > lane->stored.offset ? outline.stored : lane->stored;
    note_stored(*lane, stored, outline.stored_bytes, outline.read_at);
  }
  return has_all;
}

bool QueuePool::has_room(const Lane& lane, std::uint64_t max_spill_bytes) {
  if (lane.is_at_oldest_transaction()) return true;
  std::uint64_t on_disk = 0;
  for (const Lane& other : lanes()) {
    if (other.key.database == lane.key.database && other.queue_id == lane.queue_id) {
      on_disk += other.log.spilled_bytes() + other.stored_bytes;
    }
  }
  return on_disk == 0 || on_disk < max_spill_bytes;
}

// A lane with a backlog leaves some pages to the lanes without one, which then need no disk.
bool QueuePool::fits_in_memory(const Lane& lane, std::size_t bytes) const {
  const bool has_backlog = lane.log.memory_bytes() > pages_.size_bytes() / 32;
  return pages_.can_append(lane.log, bytes + (has_backlog ? pages_.size_bytes() / 8 : 0));
}

bool QueuePool::spill_for(Lane& lane, const DiskSpace& disk) {
  const bool is_awaited = lane.is_at_oldest_transaction() && lane.is_being_read();
  if (is_awaited ? !disk.has_room_for_transaction(disk_bytes(), kPageBytes)
                 : disk.room_for_backlog(disk_bytes()) < kPageBytes) {
    return false;
  }
  lane.has_spilled_awaited = is_awaited;
  Lane& largest = *std::ranges::max_element(lanes(), {}, [](const Lane& each) { return each.log.memory_bytes(); });
  pages_.spill_page(largest.log);
  largest.count_spill(largest.log.memory_start);
  return true;
}

QueuePool::Appended QueuePool::append(Lane& lane, std::string_view batch, const format::BatchHeader& header,
                                      std::uint64_t max_spill_bytes, const std::optional<DiskSpace>& disk) {
  format::StreamPosition position = lane.position;
  if (position.advance(header) == format::StreamPosition::Fit::Duplicate) return Appended::Duplicate;
  // The limit is checked only on a batch's first try. Otherwise the pages that it has caused to spill could keep it
  // out.
  const bool is_full = !disk && !has_room(lane, max_spill_bytes);
  const bool must_spill = !is_full && !fits_in_memory(lane, batch.size());
  if (must_spill && (!disk || spill_for(lane, *disk))) return Appended::Again;
  lane.is_short_of_disk = must_spill;
  lane.is_paused = is_full || must_spill;
  if (lane.is_paused) return Appended::NoRoom;
  pages_.append(lane.log, batch);
  lane.position = position;
  for (Subscriber& subscriber : lane.subscribers()) wake(subscriber.waiter);
  return Appended::Yes;
}

QueuePool::Read QueuePool::read(const Lane& lane, std::uint64_t offset, std::string& batch) const {
  if (offset < lane.log.head) return Read::InQueueTable;
  if (offset == lane.log.tail) return Read::Nothing;
  std::array<char, format::kBatchHeaderBytes> header{};
  if (!pages_.read(lane.log, offset, header)) return Read::Again;
  batch.resize(format::read_header({header.data(), header.size()}).length);
  return pages_.read(lane.log, offset, batch) ? Read::Batch : Read::Again;
}

std::uint64_t QueuePool::spilled_bytes() {
  std::uint64_t bytes = 0;
  for (const Lane& lane : lanes()) bytes += lane.log.spilled_bytes();
  return bytes;
}

std::uint64_t QueuePool::disk_bytes() {
  std::uint64_t bytes = spilled_bytes();
  for (const Lane& lane : lanes()) bytes += is_open(lane) ? lane.stored_bytes : 0;
  return bytes;
}

void QueuePool::release(Lane& lane) { free_before(lane, lane.release()); }

void QueuePool::note_stored(Lane& lane, Bookmark stored, std::uint64_t table_bytes, LocalLsn commit) {
  lane.stored = stored;
  lane.stored_bytes = table_bytes;
  lane.commit_lsn = std::max(lane.commit_lsn, commit);
  lane.count_spill(stored.offset);
  free_before(lane, stored.offset);
}

void QueuePool::free_before(Lane& lane, std::uint64_t offset) {
  pages_.drop_before(lane.log, offset);
  lane.statistics.ledger.forget_before(lane.log.head);
  // Room is counted by queue, so any of its paused publishers may now go on.
  for (Lane& other : lanes()) {
    if (other.is_paused && other.queue_id == lane.queue_id) wake(other.publisher_waiter);
  }
}

}  // namespace streams::queue
