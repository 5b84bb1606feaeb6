#include "pg/server.h"

#include "apply/transaction/read_ahead.h"

#include "pg/settings.h"

extern "C" {
#include "executor/instrument.h"
#include "storage/bufmgr.h"
}

namespace streams::apply {

void ReadAhead::advance(std::size_t step) {
  if (!pg::always_reads_ahead() && (effective_io_concurrency == 0 || !is_worthwhile())) return;
  const auto move_on = [&](std::size_t& next, std::size_t strides, RowPage page) {
    for (next = std::max(next, step); next < std::min(step + strides * kStride, step_count_); ++next) {
      prefetch_(next, page);
    }
  };
  move_on(next_leaf_, 6, RowPage::IndexLeaf);
  move_on(next_row_, 3, RowPage::Table);
}

// Reading ahead costs two more descents for a row. That is a loss if the kernel has the pages, or if rows lie so close
// that it reads ahead by itself. So it begins once reads keep putting the process to sleep, which gives the
// kernel time to begin, and lasts while they reach the disk.
bool ReadAhead::is_worthwhile() {
  constexpr auto kMany = static_cast<std::int64_t>(kStride / 4);
  constexpr int kSleepyStrides = 4;
  const std::int64_t buffer_reads = pgBufferUsage.shared_blks_read;
  if (buffer_reads - std::exchange(buffer_reads_, buffer_reads) < kMany) {
    usage_.reset();
    sleepy_strides_ = 0;
    return is_on_ = false;
  }
  rusage now{};
  getrusage(RUSAGE_SELF, &now);
  const rusage before = std::exchange(usage_, now).value_or(now);
  sleepy_strides_ = now.ru_nvcsw - before.ru_nvcsw >= kMany ? sleepy_strides_ + 1 : 0;
  return is_on_ = now.ru_inblock > before.ru_inblock && (is_on_ || sleepy_strides_ >= kSleepyStrides);
}

}  // namespace streams::apply
