#include "queue/paged_log.h"

#include <algorithm>
#include <array>
#include <functional>

#include "memory_store.h"

namespace streams::queue {
namespace {

constexpr std::size_t kPageCount = 8;

struct Pages {
  Pages() { pool.initialize(); }

  std::string read(const PagedLog& log, std::uint64_t offset, std::size_t count) const {
    std::string bytes(count, '\0');
    EXPECT_TRUE(pool.read(log, offset, bytes));
    return bytes;
  }

  MemoryStore store;
  std::vector<char> memory = std::vector<char>(PagePool::bytes_for(kPageCount));
  PagePool pool{memory.data(), kPageCount, store};
};

// Often ends on the edge of a page, or one byte from it.
std::size_t random_length(Random& random, std::uint64_t offset) {
  if (random.one_in(2)) return 1 + random.below(random.one_in(2) ? 100 : 2 * kPageBytes);
  return std::max<std::size_t>(1, kPageBytes - offset % kPageBytes + random.below(3) - 1);
}

TEST(PagedLog, LogsThatShareAPoolBehaveAsStrings) {
  for (unsigned seed = 0; seed < 10; ++seed) {
    SCOPED_TRACE(cat("seed ", seed));
    Random random(seed);
    Pages pages;
    std::array<PagedLog, 3> logs{{{.serial = 1}, {.serial = 2}, {3, 1000, 1000, 1000}}};
    std::array<std::string, 3> models;
    for (int step = 0; step < 500; ++step) {
      const std::size_t index = random.below(logs.size());
      PagedLog& log = logs[index];
      std::string& model = models[index];
      if (random.one_in(2)) {
        const std::string_view bytes = random.bytes(random_length(random, log.tail));
        while (!pages.pool.can_append(log, bytes.size())) {
          pages.pool.spill_page(*std::ranges::max_element(logs, {}, &PagedLog::memory_bytes));
        }
        pages.pool.append(log, bytes);
        model += bytes;
      } else if (random.one_in(4)) {
        if (log.memory_bytes() > 0) pages.pool.spill_page(log);
      } else {
        const std::size_t count = std::min(model.size(), random_length(random, log.head));
        pages.pool.drop_before(log, log.head + count);
        model.erase(0, count);
      }
      ASSERT_EQ(log.tail - log.head, model.size());
      ASSERT_EQ(pages.store.size(), logs[0].spilled_bytes() + logs[1].spilled_bytes() + logs[2].spilled_bytes());
      const std::size_t from = random.below(model.size() + 1);
      const std::size_t count = random.below(model.size() - from + 1);
      ASSERT_TRUE(pages.read(log, log.head + from, count) == std::string_view(model).substr(from, count)) << step;
    }
    for (PagedLog& log : logs) pages.pool.drop_before(log, log.tail);
    EXPECT_EQ(pages.store.size(), 0U);
    EXPECT_TRUE(pages.pool.can_append({}, kPageCount * kPageBytes));
    EXPECT_FALSE(pages.pool.can_append({}, kPageCount * kPageBytes + 1));
  }
}

// Files of two pages, as a disk has them, and other processes that act before and after each transfer.
class SharedStore : public SpillStore {
 public:
  void write(SpillId id, std::uint64_t offset, std::string_view bytes) override {
    meanwhile();
    files.try_emplace({id, offset / kFileBytes}, kFileBytes, '\0')
        .first->second.replace(offset % kFileBytes, bytes.size(), bytes);
    meanwhile();
  }

  void read(SpillId id, std::uint64_t offset, std::span<char> out) override {
    meanwhile();
    for (std::size_t done = 0; done < out.size();) {
      const std::uint64_t at = offset + done;
      done += files.at({id, at / kFileBytes}).copy(out.data() + done, out.size() - done, at % kFileBytes);
    }
    meanwhile();
  }

  void discard(SpillId id, std::uint64_t from, std::uint64_t to, bool is_all) override {
    for (std::uint64_t file = from / kFileBytes; file < to / kFileBytes + (is_all ? 1 : 0); ++file)
      files.erase({id, file});
  }

  static constexpr std::size_t kFileBytes = 2 * kPageBytes;
  std::function<void()> meanwhile;
  std::map<std::pair<SpillId, std::uint64_t>, std::string> files;
};

TEST(PagedLog, WorkDuringATransferLosesNoBytesAndLeavesNoFile) {
  for (unsigned seed = 0; seed < 20; ++seed) {
    SCOPED_TRACE(cat("seed ", seed));
    Random random(seed);
    SharedStore store;
    std::vector<char> memory(PagePool::bytes_for(kPageCount));
    PagePool pool(memory.data(), kPageCount, store);
    pool.initialize();
    PagedLog log{.serial = 1};
    // From offset zero.
    std::string model;
    const auto step = [&] {
      const std::uint64_t offset = log.head + random.below(log.tail - log.head + 1);
      if (random.one_in(3)) {
        const std::string_view bytes = random.bytes(random_length(random, log.tail));
        if (!pool.can_append(log, bytes.size())) return;
        pool.append(log, bytes);
        model += bytes;
      } else if (random.one_in(2)) {
        if (log.memory_bytes() > 0) pool.spill_page(log);
      } else if (random.one_in(2)) {
        pool.drop_before(log, random.one_in(4) ? log.tail : offset);
      } else {
        std::string bytes(random.below(log.tail - offset + 1), '\0');
        EXPECT_TRUE(pool.read(log, offset, bytes) ? model.compare(offset, bytes.size(), bytes) == 0
                                                  : offset < log.head);
      }
    };
    store.meanwhile = [&] {
      while (random.one_in(3)) step();
    };
    for (int i = 0; i < 300; ++i) step();
    pool.drop_before(log, log.tail);
    EXPECT_TRUE(store.files.empty());
    EXPECT_TRUE(pool.can_append({}, kPageCount * kPageBytes));
  }
}

TEST(PagedLog, LastPageIsUsedToItsEnd) {
  Pages pages;
  PagedLog log;
  pages.pool.append(log, std::string(kPageCount * kPageBytes - 10, 'x'));
  EXPECT_TRUE(pages.pool.can_append(log, 10));
  EXPECT_FALSE(pages.pool.can_append(log, 11));
}

TEST(PagedLog, FailedSpillChangesNothing) {
  Pages pages;
  PagedLog log;
  pages.pool.append(log, "kept");
  pages.store.is_full = true;
  EXPECT_THROW(pages.pool.spill_page(log), Failure);
  EXPECT_EQ(log.spilled_bytes(), 0U);
  EXPECT_EQ(pages.read(log, 0, 4), "kept");
}

}  // namespace
}  // namespace streams::queue
