#include "runtime/supervision.h"

#include <algorithm>

namespace streams::runtime {

SupervisionOrders Supervisor::decide(std::span<const WantedProcess> wanted, const std::set<std::int32_t>& running,
                                     std::int64_t now_ms) {
  SupervisionOrders orders;
  const auto is_wanted = [&](std::int32_t id) { return std::ranges::count(wanted, id, &WantedProcess::id) > 0; };
  for (const std::int32_t id : running) {
    if (!is_wanted(id)) orders.stop.push_back(id);
  }
  std::erase_if(last_start_ms_, [&](const auto& start) { return !is_wanted(start.first) || start.second > now_ms; });

  for (const WantedProcess& process : wanted) {
    if (running.contains(process.id)) continue;
    std::int64_t due_ms = process.not_before_ms;
    if (const auto last = last_start_ms_.find(process.id); last != last_start_ms_.end()) {
      due_ms = std::max(due_ms, last->second + kStartIntervalMs);
    }
    if (due_ms <= now_ms) {
      orders.start.push_back(process.id);
      last_start_ms_[process.id] = now_ms;
    } else {
      orders.next_decision_ms = std::min(due_ms, orders.next_decision_ms.value_or(due_ms));
    }
  }
  return orders;
}

}  // namespace streams::runtime
