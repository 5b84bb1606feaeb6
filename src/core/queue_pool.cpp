#include "core/queue_pool.h"

#include <algorithm>
#include <utility>

namespace streams::core {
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
  lane.position = StreamPosition(std::max(outline.floor, outline.stored.scn));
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
  if (lane.position.boundary() <= lane.released_scn) return true;
  std::uint64_t on_disk = 0;
  for (const Lane& other : lanes()) {
    if (other.key.database == lane.key.database && other.queue_id == lane.queue_id) {
      on_disk += other.log.spilled_bytes() + other.stored_bytes;
    }
  }
  return on_disk == 0 || on_disk < max_spill_bytes;
}

QueuePool::Appended QueuePool::append(Lane& lane, std::string_view batch, const BatchHeader& header,
                                      std::uint64_t max_spill_bytes) {
  StreamPosition position = lane.position;
  if (position.advance(header) == StreamPosition::Fit::Duplicate) return Appended::Duplicate;
  lane.is_paused = !has_room(lane, max_spill_bytes);
  if (lane.is_paused) return Appended::NoRoom;
  while (!pages_.can_append(lane.log, batch.size())) {
    const auto in_memory = [](const Lane& candidate) { return candidate.log.memory_bytes(); };
    Lane& largest = *std::ranges::max_element(lanes(), {}, in_memory);
    pages_.spill_page(largest.log);
    largest.count_spill(largest.log.memory_start);
  }
  pages_.append(lane.log, batch);
  lane.position = position;
  for (Subscriber& subscriber : lane.subscribers()) wake(subscriber.waiter);
  return Appended::Yes;
}

QueuePool::Read QueuePool::read(const Lane& lane, std::uint64_t offset, std::string& batch) const {
  if (offset < lane.log.head) return Read::InQueueTable;
  if (offset == lane.log.tail) return Read::Nothing;
  std::array<char, kBatchHeaderBytes> header{};
  pages_.read(lane.log, offset, header);
  batch.resize(read_header({header.data(), header.size()}).length);
  pages_.read(lane.log, offset, batch);
  return Read::Batch;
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

}  // namespace streams::core
