#pragma once

#include <optional>
#include <vector>

#include "base/scn.h"

namespace streams::split {

// Remembers when a lane reached which SCN, and so turns a subscriber's position into a time. Older readings are
// thinned out, so an answer may be late by an eighth of its age, and a year takes a few hundred readings.
class LagClock {
 public:
  void note(Scn head, std::int64_t now_ms);

  // When the lane was first seen beyond `scn`; empty if it has not been.
  std::optional<std::int64_t> passed_at(Scn scn) const;

  // Whether the lane was beyond `scn` already at the first reading, so that passed_at() says too little.
  bool predates(Scn scn) const { return !readings_.empty() && scn < readings_.front().head; }

  std::size_t size() const { return readings_.size(); }

 private:
  struct Reading {
    Scn head;
    std::int64_t time_ms;
  };

  std::vector<Reading> readings_;
};

}  // namespace streams::split
