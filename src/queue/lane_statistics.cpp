#include "queue/lane_statistics.h"

#include <algorithm>

namespace streams::queue {

void MessageLedger::erase(std::size_t first, std::size_t last) {
  if (first == last) return;
  std::copy(marks_.begin() + last, marks_.begin() + count_, marks_.begin() + first);
  count_ -= last - first;
}

void MessageLedger::append(std::uint64_t offset, std::uint64_t bytes, std::uint64_t messages, std::int64_t time,
                           const std::function<bool(std::uint64_t)>& is_pinned) {
  if (count_ == kMarks) {
    std::size_t crowded = 1;
    std::uint64_t least_gap = UINT64_MAX;
    for (std::size_t i = 1; i < count_; ++i) {
      const std::uint64_t gap = after(i).offset - marks_[i - 1].offset;
      if (gap >= least_gap || is_pinned(marks_[i].offset)) continue;
      least_gap = gap;
      crowded = i;
    }
    erase(crowded, crowded + 1);
  }
  marks_[count_++] = {offset, end_.messages, time};
  end_ = {offset + bytes, end_.messages + messages, messages > 0 ? time : end_.time};
}

std::size_t MessageLedger::find(std::uint64_t offset) const {
  const auto* beyond = std::ranges::upper_bound(marks_.begin(), marks_.begin() + count_, offset, {}, &Mark::offset);
  return beyond == marks_.begin() ? 0 : beyond - marks_.begin() - 1;
}

void MessageLedger::forget_before(std::uint64_t offset) { erase(0, offset >= end_.offset ? count_ : find(offset)); }

std::uint64_t MessageLedger::count_before(std::uint64_t offset) const {
  if (count_ == 0 || offset >= end_.offset) return total();
  const std::size_t index = find(offset);
  const Mark& from = marks_[index];
  const Mark& to = after(index);
  if (offset <= from.offset) return from.messages;
  const double share = static_cast<double>(offset - from.offset) / static_cast<double>(to.offset - from.offset);
  return from.messages + static_cast<std::uint64_t>(share * static_cast<double>(to.messages - from.messages));
}

std::int64_t MessageLedger::time_at(std::uint64_t offset) const {
  if (count_before(offset) == total()) return 0;
  std::size_t index = find(offset);
  while (after(index).messages == marks_[index].messages) ++index;
  return marks_[index].time;
}

}  // namespace streams::queue
