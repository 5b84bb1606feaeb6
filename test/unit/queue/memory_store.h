#pragma once

#include <map>

#include "queue/paged_log.h"
#include "support.h"

namespace streams::queue {

// A disk that insists on each log being written at its end and discarded from its start.
class MemoryStore : public SpillStore {
 public:
  void write(SpillId id, std::uint64_t offset, std::string_view bytes) override {
    if (is_full) throw Failure(sqlstate::kIoError, "the disk is full");
    File& file = files_.try_emplace(id, File{offset, {}}).first->second;
    EXPECT_EQ(offset, file.start + file.bytes.size());
    EXPECT_LE(offset % kPageBytes + bytes.size(), kPageBytes);
    file.bytes += bytes;
  }

  void read(SpillId id, std::uint64_t offset, std::span<char> out) override {
    const File& file = files_.at(id);
    EXPECT_EQ(file.bytes.copy(out.data(), out.size(), offset - file.start), out.size());
  }

  void discard(SpillId id, std::uint64_t from, std::uint64_t to, bool is_all) override {
    if (from == to && !files_.contains(id)) return;
    File& file = files_.at(id);
    EXPECT_EQ(from, file.start);
    EXPECT_EQ(is_all, to - from == file.bytes.size());
    file.bytes.erase(0, to - from);
    file.start = to;
    if (is_all) files_.erase(id);
  }

  std::uint64_t size() const {
    std::uint64_t total = 0;
    for (const auto& file : files_) total += file.second.bytes.size();
    return total;
  }

  bool is_full = false;

 private:
  struct File {
    std::uint64_t start;
    std::string bytes;
  };

  std::map<SpillId, File> files_;
};

}  // namespace streams::queue
