#pragma once

#include <string>
#include <vector>

#include "base/disk_space.h"
#include "queue/paged_log.h"

namespace streams::queue {

// Spills to segment files among the server's temporary ones, which it removes when it starts. Any process may read or
// remove what another wrote, so this uses none of the server's file layer. It is called under the pool's lock, and
// touches no file while it holds that.
class SpillFiles final : public SpillStore {
 public:
  static DiskSpace disk_space();

  void write(SpillId id, std::uint64_t offset, std::string_view bytes) override;
  void read(SpillId id, std::uint64_t offset, std::span<char> out) override;
  void discard(SpillId id, std::uint64_t from, std::uint64_t to, bool is_all) override;

  // Call it once the lock is released.
  void remove_discarded();

 private:
  std::vector<std::string> discarded_;
};

}  // namespace streams::queue
