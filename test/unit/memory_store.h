#pragma once

#include <map>

#include "core/paged_log.h"
#include "support.h"

namespace streams::core {

// A disk that insists on each log being written at its end and discarded from its start.
class MemoryStore : public SpillStore {
 public:
  void write(std::uint64_t log, std::uint64_t offset, std::string_view bytes) override {
    if (is_full) throw Failure(sqlstate::kIoError, "the disk is full");
    File& file = files_.try_emplace(log, File{offset, {}}).first->second;
    EXPECT_EQ(offset, file.start + file.bytes.size());
    EXPECT_LE(offset % kPageBytes + bytes.size(), kPageBytes);
    file.bytes += bytes;
  }

  void read(std::uint64_t log, std::uint64_t offset, std::span<char> out) override {
    const File& file = files_.at(log);
    EXPECT_EQ(file.bytes.copy(out.data(), out.size(), offset - file.start), out.size());
  }

  void discard(std::uint64_t log, std::uint64_t from, std::uint64_t to, bool is_all) override {
    File& file = files_.at(log);
    EXPECT_EQ(from, file.start);
    EXPECT_EQ(is_all, to - from == file.bytes.size());
    file.bytes.erase(0, to - from);
    file.start = to;
    if (is_all) files_.erase(log);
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

  std::map<std::uint64_t, File> files_;
};

}  // namespace streams::core
