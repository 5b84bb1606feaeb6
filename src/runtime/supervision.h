// The manager's decision: which workers to start and stop. It knows nothing of the server.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <span>
#include <vector>

namespace streams::runtime {

struct WantedProcess {
  std::int32_t id = 0;
  // After a failure it waits until then.
  std::int64_t not_before_ms = 0;
};

struct SupervisionOrders {
  std::vector<std::int32_t> start;
  std::vector<std::int32_t> stop;
  // When to decide again even if nothing happens.
  std::optional<std::int64_t> next_decision_ms;
};

class Supervisor {
 public:
  // Keeps a worker that exits without recording a failure from being started in a tight loop.
  static constexpr std::int64_t kStartIntervalMs = 200;

  SupervisionOrders decide(std::span<const WantedProcess> wanted, const std::set<std::int32_t>& running,
                           std::int64_t now_ms);

 private:
  std::map<std::int32_t, std::int64_t> last_start_ms_;
};

}  // namespace streams::runtime
