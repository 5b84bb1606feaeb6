#include "pg/server.h"

#include "queue/spill_files.h"

#include <fcntl.h>

#include "pg/disk.h"
#include "queue/shared_queues.h"

extern "C" {
#include "common/file_perm.h"
}

namespace streams::queue {
namespace {

// A multiple of the page size, so that no write spans two.
constexpr std::uint64_t kSegmentBytes = 64 * kPageBytes;
constexpr const char* kFolder = "base/pgsql_tmp";

std::string segment_path(SpillId id, std::uint64_t segment) {
  return cat(kFolder, "/pgsql_tmp.streams.", id.serial, ".", id.round, ".", segment);
}

template <typename Transfer>
void transfer(SpillId id, std::uint64_t offset, std::size_t count, int flags, Transfer&& call) {
  const std::string path = segment_path(id, offset / kSegmentBytes);
  pgstat_report_wait_start(flags == O_RDONLY ? WAIT_EVENT_BUFFILE_READ : WAIT_EVENT_BUFFILE_WRITE);
  const int file = open(path.c_str(), flags | O_CLOEXEC, pg_file_create_mode);
  // A short transfer sets no error of its own.
  if (file >= 0) errno = flags == O_RDONLY ? EIO : ENOSPC;
  const bool is_done =
      file >= 0 && call(file, static_cast<off_t>(offset % kSegmentBytes)) == static_cast<ssize_t>(count);
  const int error = errno;
  if (file >= 0) close(file);
  pgstat_report_wait_end();
  if (is_done) return;
  throw Failure(sqlstate::kIoError, cat("could not use the queue's spill file \"", path, "\": ", strerror(error)),
                "Free some disk space, or lower pg_streams.max_spill_size.");
}

}  // namespace

DiskSpace SpillFiles::disk_space() { return pg::disk_space_at(access(kFolder, F_OK) == 0 ? kFolder : "base"); }

void SpillFiles::write(SpillId id, std::uint64_t offset, std::string_view bytes) {
  const UnlockedQueues unlocked;
  MakePGDirectory(kFolder);
  transfer(id, offset, bytes.size(), O_WRONLY | O_CREAT,
           [&](int file, off_t at) { return pwrite(file, bytes.data(), bytes.size(), at); });
}

void SpillFiles::read(SpillId id, std::uint64_t offset, std::span<char> out) {
  const UnlockedQueues unlocked;
  while (!out.empty()) {
    const std::size_t count = std::min<std::size_t>(out.size(), kSegmentBytes - offset % kSegmentBytes);
    transfer(id, offset, count, O_RDONLY, [&](int file, off_t at) { return pread(file, out.data(), count, at); });
    offset += count;
    out = out.subspan(count);
  }
}

void SpillFiles::discard(SpillId id, std::uint64_t from, std::uint64_t to, bool is_all) {
  const std::uint64_t end = to / kSegmentBytes + (is_all ? 1 : 0);
  for (std::uint64_t segment = from / kSegmentBytes; segment < end; ++segment) {
    discarded_.push_back(segment_path(id, segment));
  }
}

void SpillFiles::remove_discarded() {
  for (const std::string& path : discarded_) unlink(path.c_str());
  discarded_.clear();
}

}  // namespace streams::queue
