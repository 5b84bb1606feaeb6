#include "split/lag_clock.h"

#include <algorithm>

namespace streams::split {

void LagClock::note(Scn head, std::int64_t now_ms) {
  if (!readings_.empty() && (head < readings_.back().head || now_ms < readings_.back().time_ms)) readings_.clear();
  if (!readings_.empty() && head == readings_.back().head) return;
  readings_.push_back({head, now_ms});

  std::size_t kept = 1;
  for (std::size_t i = 1; i < readings_.size(); ++i) {
    const bool is_last = i + 1 == readings_.size();
    if (is_last || 8 * (readings_[i + 1].time_ms - readings_[kept - 1].time_ms) > now_ms - readings_[i].time_ms) {
      readings_[kept++] = readings_[i];
    }
  }
  readings_.resize(kept);
}

std::optional<std::int64_t> LagClock::passed_at(Scn scn) const {
  const auto beyond = std::ranges::upper_bound(readings_, scn, {}, &Reading::head);
  if (beyond == readings_.end()) return std::nullopt;
  return beyond->time_ms;
}

}  // namespace streams::split
