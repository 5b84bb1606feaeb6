// Append-only byte logs that share a pool of pages and overflow to disk.
//
//   head            memory_start             tail
//    |---- spilled ----|------ in pages ------|
//
// The structures are plain data for shared memory. The caller does the locking.
#pragma once

#include <compare>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>

namespace streams::queue {

inline constexpr std::size_t kPageBytes = std::size_t{64} * 1024;

// Names the bytes that a log has spilled since it last had none on disk. A name is never used again, so its files can
// be removed at leisure while the log spills anew.
struct SpillId {
  std::uint64_t serial = 0;
  std::uint64_t round = 0;

  auto operator<=>(const SpillId&) const = default;
};

// Where spilled bytes go. Offsets are the log's. write() and read() may give up the caller's lock while they work, so
// any log may have changed by the time they return or throw.
class SpillStore {
 public:
  virtual ~SpillStore() = default;
  virtual void write(SpillId id, std::uint64_t offset, std::string_view bytes) = 0;
  virtual void read(SpillId id, std::uint64_t offset, std::span<char> out) = 0;
  // The bytes in [from, to) are no longer needed. With `is_all`, there are no others.
  virtual void discard(SpillId id, std::uint64_t from, std::uint64_t to, bool is_all) = 0;
};

inline constexpr std::int32_t kNoPage = -1;

struct PagedLog {
  std::uint64_t spilled_bytes() const { return memory_start - head; }
  std::uint64_t memory_bytes() const { return tail - memory_start; }
  SpillId spill_id() const { return {serial, spill_round}; }

  // Never used twice while the server runs.
  std::uint64_t serial = 0;
  std::uint64_t head = 0;
  std::uint64_t memory_start = 0;
  std::uint64_t tail = 0;
  std::int32_t first_page = kNoPage;
  std::int32_t last_page = kNoPage;
  std::uint64_t spill_round = 0;
};

// A process's view of the pool.
class PagePool {
 public:
  static std::size_t bytes_for(std::size_t page_count);

  PagePool(void* memory, std::size_t page_count, SpillStore& store);
  void initialize();

  std::size_t size_bytes() const { return links_.size() * kPageBytes; }

  bool can_append(const PagedLog& log, std::size_t bytes) const;
  void append(PagedLog& log, std::string_view bytes);

  // False if the bytes were dropped while the store was reading them.
  bool read(const PagedLog& log, std::uint64_t offset, std::span<char> out) const;

  // Frees the log's oldest page by writing it out, unless the log moves on meanwhile. A failure loses nothing.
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
  void read_pages(const PagedLog& log, std::uint64_t offset, std::span<char> out) const;
  void discard_unused_write(PagedLog& log, SpillId id, std::uint64_t offset);
  void add_page(PagedLog& log);
  void free_first_page(PagedLog& log);

  char* pages_;
  std::span<Links> links_;
  FreeList* free_;
  SpillStore& store_;
};

}  // namespace streams::queue
