// How much of a disk a stream's files may take. The application needs the disk more, and what they hold is also
// upstream, in WAL.
#pragma once

#include <algorithm>
#include <cstdint>

namespace streams {

struct DiskSpace {
  // What a backlog of this size may grow by: it leaves four times its size free.
  std::uint64_t room_for_backlog(std::uint64_t taken) const {
    return free_bytes > 4 * taken ? (free_bytes - 4 * taken) / 5 : 0;
  }

  // A transaction that cannot be delivered without its file may also take all but the margin.
  bool has_room_for_transaction(std::uint64_t taken, std::uint64_t more) const {
    return room_for_backlog(taken) > more || free_bytes > margin() + more;
  }

  // The disk has filled so much since the files were written that they should go.
  bool wants_back_backlog(std::uint64_t taken) const { return taken > free_bytes; }
  bool wants_back_transaction(std::uint64_t taken) const { return taken > free_bytes && free_bytes < margin() / 2; }

  std::uint64_t margin() const { return std::min(total_bytes / 10, std::uint64_t{1} << 30U); }

  std::uint64_t free_bytes = 0;
  std::uint64_t total_bytes = 0;
};

}  // namespace streams
