// Append-only byte logs that share a pool of pages and overflow to disk.
//
//   head            memory_start             tail
//    |---- spilled ----|------ in pages ------|
//
// The structures are plain data for shared memory. The caller does the locking.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>

namespace streams::core {

inline constexpr std::size_t kPageBytes = std::size_t{64} * 1024;

// Where spilled bytes go. Offsets are the log's.
class SpillStore {
 public:
  virtual ~SpillStore() = default;
  virtual void write(std::uint64_t log, std::uint64_t offset, std::string_view bytes) = 0;
  virtual void read(std::uint64_t log, std::uint64_t offset, std::span<char> out) = 0;
  // The bytes in [from, to) are no longer needed. With `is_all`, the log has no others here.
  virtual void discard(std::uint64_t log, std::uint64_t from, std::uint64_t to, bool is_all) = 0;
};

inline constexpr std::int32_t kNoPage = -1;

struct PagedLog {
  std::uint64_t spilled_bytes() const { return memory_start - head; }
  std::uint64_t memory_bytes() const { return tail - memory_start; }

  // Never used twice while the server runs.
  std::uint64_t serial = 0;
  std::uint64_t head = 0;
  std::uint64_t memory_start = 0;
  std::uint64_t tail = 0;
  std::int32_t first_page = kNoPage;
  std::int32_t last_page = kNoPage;
};

// A process's view of the pool.
class PagePool {
 public:
  static std::size_t bytes_for(std::size_t page_count);

  PagePool(void* memory, std::size_t page_count, SpillStore& store);
  void initialize();

  bool can_append(const PagedLog& log, std::size_t bytes) const;
  void append(PagedLog& log, std::string_view bytes);
  void read(const PagedLog& log, std::uint64_t offset, std::span<char> out) const;

  // Frees the log's oldest page by writing it out. If that fails, nothing has changed.
  void spill_page(PagedLog& log);

  void drop_before(PagedLog& log, std::uint64_t offset);

 private:
  struct Links {
    std::int32_t previous;
    std::int32_t next;
  };
  struct FreeList {
    std::int32_t first;
    std::int32_t count;
  };

  char* bytes_at(std::int32_t page, std::uint64_t offset) const;
  std::int32_t find_page(const PagedLog& log, std::uint64_t offset) const;
  void add_page(PagedLog& log);
  void free_first_page(PagedLog& log);

  char* pages_;
  std::span<Links> links_;
  FreeList* free_;
  SpillStore& store_;
};

}  // namespace streams::core
