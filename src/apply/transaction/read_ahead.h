// An apply knows its next thousands of keys. While its changes wait for the disk, it has the pages of later ones read
// meanwhile: first a key's index leaf, and some steps later the page of the row that the leaf names.
#pragma once

#include <sys/resource.h>

#include "apply/table/index_search.h"

namespace streams::apply {

// For one list of steps.
class ReadAhead {
 public:
  using Prefetch = std::function<void(std::size_t step, RowPage page)>;

  ReadAhead(std::size_t step_count, Prefetch prefetch) : step_count_(step_count), prefetch_(std::move(prefetch)) {}

  // Call it before each step, in their order.
  void reach(std::size_t step) {
    if (step % kStride == 0 && step + kStride < step_count_) advance(step);
  }

 private:
  static constexpr std::size_t kStride = 32;

  void advance(std::size_t step);
  bool is_worthwhile();

  std::size_t step_count_;
  Prefetch prefetch_;
  // The first steps whose index leaf, and whose row, has not been asked for.
  std::size_t next_leaf_ = 0;
  std::size_t next_row_ = 0;
  bool is_on_ = false;
  // As of the last stride.
  std::int64_t buffer_reads_ = 0;
  std::optional<rusage> usage_;
  int sleepy_strides_ = 0;
};

}  // namespace streams::apply
