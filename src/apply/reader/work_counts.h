#pragma once

#include "format/batch_decoder.h"
#include "messages/delivery.h"

namespace streams::apply {

// A beat is a transaction by itself.
inline bool is_beat(const core::Batch::Section& section) {
  return section.changes.size() == 1 && heartbeat::is_beat(*section.changes.front().table);
}

// What some sections add to the counters once they are committed. Beats count as nothing.
struct Tally {
  void add(const core::Batch::Section& section, bool is_last_part) {
    if (is_beat(section)) return;
    messages += section.changes.size();
    transactions += is_last_part ? 1 : 0;
  }

  std::uint64_t transactions = 0;
  std::uint64_t messages = 0;
  std::uint64_t ignored = 0;
};

}  // namespace streams::apply
