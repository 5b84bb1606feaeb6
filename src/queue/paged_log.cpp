#include "queue/paged_log.h"

#include <algorithm>
#include <cstring>
#include <string>

namespace streams::queue {
namespace {

std::uint64_t page_end(std::uint64_t offset) { return (offset / kPageBytes + 1) * kPageBytes; }

}  // namespace

std::size_t PagePool::bytes_for(std::size_t page_count) {
  return page_count * (kPageBytes + sizeof(Links)) + sizeof(FreeList);
}

PagePool::PagePool(void* memory, std::size_t page_count, SpillStore& store)
    : pages_(static_cast<char*>(memory)),
      links_(reinterpret_cast<Links*>(pages_ + page_count * kPageBytes), page_count),
      free_(reinterpret_cast<FreeList*>(links_.data() + page_count)),
      store_(store) {}

void PagePool::initialize() {
  const auto count = static_cast<std::int32_t>(links_.size());
  for (std::int32_t page = 0; page < count; ++page) links_[page] = {kNoPage, page + 1 < count ? page + 1 : kNoPage};
  *free_ = {0, count};
}

char* PagePool::bytes_at(std::int32_t page, std::uint64_t offset) const {
  return pages_ + page * kPageBytes + offset % kPageBytes;
}

bool PagePool::can_append(const PagedLog& log, std::size_t bytes) const {
  const bool has_open_page = log.last_page != kNoPage && log.tail % kPageBytes != 0;
  const std::uint64_t pages_touched = (log.tail + bytes - 1) / kPageBytes - log.tail / kPageBytes + 1;
  return pages_touched - (has_open_page ? 1 : 0) <= static_cast<std::uint64_t>(free_->count);
}

void PagePool::add_page(PagedLog& log) {
  const std::int32_t page = free_->first;
  *free_ = {links_[page].next, free_->count - 1};
  links_[page] = {log.last_page, kNoPage};
  (log.last_page == kNoPage ? log.first_page : links_[log.last_page].next) = page;
  log.last_page = page;
}

void PagePool::free_first_page(PagedLog& log) {
  const std::int32_t page = log.first_page;
  log.first_page = links_[page].next;
  if (log.first_page == kNoPage) log.last_page = kNoPage;
  log.memory_start = std::min(page_end(log.memory_start), log.tail);
  links_[page].next = free_->first;
  *free_ = {page, free_->count + 1};
}

void PagePool::append(PagedLog& log, std::string_view bytes) {
  while (!bytes.empty()) {
    if (log.last_page == kNoPage || log.tail % kPageBytes == 0) add_page(log);
    const std::size_t count = std::min<std::size_t>(bytes.size(), page_end(log.tail) - log.tail);
    std::memcpy(bytes_at(log.last_page, log.tail), bytes.data(), count);
    log.tail += count;
    bytes.remove_prefix(count);
  }
}

// Readers are mostly near one end, so walk from the nearer.
std::int32_t PagePool::find_page(const PagedLog& log, std::uint64_t offset) const {
  const std::uint64_t from_first = offset / kPageBytes - log.memory_start / kPageBytes;
  const std::uint64_t from_last = (log.tail - 1) / kPageBytes - offset / kPageBytes;
  const bool is_forward = from_first <= from_last;
  std::int32_t page = is_forward ? log.first_page : log.last_page;
  for (std::uint64_t left = std::min(from_first, from_last); left > 0; --left) {
    page = is_forward ? links_[page].next : links_[page].previous;
  }
  return page;
}

bool PagePool::read(const PagedLog& log, std::uint64_t offset, std::span<char> out) const {
  const std::size_t spilled = std::min<std::size_t>(out.size(), log.memory_start - std::min(log.memory_start, offset));
  read_pages(log, offset + spilled, out.subspan(spilled));
  if (spilled == 0) return true;
  const SpillId id = log.spill_id();
  const auto is_kept = [&] { return log.spill_id() == id && log.head <= offset; };
  try {
    store_.read(id, offset, out.first(spilled));
  } catch (...) {
    if (is_kept()) throw;
  }
  return is_kept();
}

void PagePool::read_pages(const PagedLog& log, std::uint64_t offset, std::span<char> out) const {
  if (out.empty()) return;
  for (std::int32_t page = find_page(log, offset); !out.empty(); page = links_[page].next) {
    const std::size_t count = std::min<std::size_t>(out.size(), page_end(offset) - offset);
    std::memcpy(out.data(), bytes_at(page, offset), count);
    offset += count;
    out = out.subspan(count);
  }
}

// Two processes may write the same page at once. They write the same bytes, and the first to finish frees it.
void PagePool::spill_page(PagedLog& log) {
  const SpillId id = log.spill_id();
  const std::uint64_t from = log.memory_start;
  const std::uint64_t to = std::min(page_end(from), log.tail);
  try {
    store_.write(id, from, std::string(bytes_at(log.first_page, from), to - from));
  } catch (...) {
    discard_unused_write(log, id, from);
    throw;
  }
  if (log.spill_id() != id || log.memory_start >= to) {
    discard_unused_write(log, id, from);
  } else if (to == std::min(page_end(from), log.tail)) {
    free_first_page(log);
  } else {
    // More has been appended to the page.
    log.memory_start = to;
  }
}

// The write may have made a file that no later discard would cover.
void PagePool::discard_unused_write(PagedLog& log, SpillId id, std::uint64_t offset) {
  if (log.spill_id() == id && log.spilled_bytes() == 0) ++log.spill_round;
  if (log.spill_id() != id) {
    store_.discard(id, offset, offset, true);
  } else if (offset < log.head) {
    store_.discard(id, offset, log.head, false);
  }
}

void PagePool::drop_before(PagedLog& log, std::uint64_t offset) {
  if (offset <= log.head) return;
  if (log.spilled_bytes() > 0) {
    const bool is_all = offset >= log.memory_start;
    store_.discard(log.spill_id(), log.head, std::min(offset, log.memory_start), is_all);
    if (is_all) ++log.spill_round;
  }
  while (log.first_page != kNoPage && std::min(page_end(log.memory_start), log.tail) <= offset) free_first_page(log);
  log.head = offset;
  log.memory_start = std::max(log.memory_start, offset);
}

}  // namespace streams::queue
