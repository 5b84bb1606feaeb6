#pragma once

#include "core/paged_log.h"

namespace streams::queue {

// Spills to segment files among the server's temporary ones, which it removes when it starts. Any process may read or
// remove what another wrote, and all of it happens under the pool's lock, so this uses none of the server's file layer.
class SpillFiles final : public core::SpillStore {
 public:
  void write(std::uint64_t log, std::uint64_t offset, std::string_view bytes) override;
  void read(std::uint64_t log, std::uint64_t offset, std::span<char> out) override;
  void discard(std::uint64_t log, std::uint64_t from, std::uint64_t to, bool is_all) override;
};

}  // namespace streams::queue
