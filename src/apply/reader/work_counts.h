#pragma once

#include "format/batch_decoder.h"

namespace streams::apply {

// What some sections add to the counters once they are committed. Control messages count as nothing.
struct WorkCounts {
  void add(const format::Batch::Section& section, bool is_last_part) {
    if (section.changes.empty() && !section.messages.empty()) return;
    messages += section.changes.size();
    transactions += is_last_part ? 1 : 0;
  }

  std::uint64_t transactions = 0;
  std::uint64_t messages = 0;
  std::uint64_t ignored = 0;
};

}  // namespace streams::apply
