#include "pg/server.h"

#include "pg/disk.h"

#include <sys/statvfs.h>

#include "pg/settings.h"

namespace streams::pg {

DiskSpace disk_space_at(const char* path) {
  constexpr std::uint64_t kEndless = std::numeric_limits<std::int64_t>::max();
  struct statvfs disk {};
  if (statvfs(path, &disk) != 0 || disk.f_blocks == 0) return {kEndless, kEndless};
  const std::uint64_t free_bytes = std::uint64_t{disk.f_bavail} * disk.f_frsize;
  return {free_bytes - std::min(free_bytes, reserved_disk_bytes()), std::uint64_t{disk.f_blocks} * disk.f_frsize};
}

}  // namespace streams::pg
