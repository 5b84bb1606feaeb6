#pragma once

#include "format/batch_format.h"

namespace streams::format {

// How far a reader has come in a lane. It is the one judge of duplicates, broken-off transactions and gaps.
class StreamPosition {
 public:
  enum class Fit {
    Next,
    // The sender started again: discard the unfinished transaction, then take this batch.
    Restart,
    Duplicate,
  };

  explicit StreamPosition(Scn boundary = kNoScn) : boundary_(boundary) {}

  // Every transaction up to here has been read whole. A batch that fits may still begin with some of those.
  Scn boundary() const { return boundary_; }
  bool is_inside_transaction() const { return next_part_ != 0; }

  // Moves past the batch. Throws, and stays, if something is missing before it.
  Fit advance(const BatchHeader& header);

 private:
  Scn boundary_;
  Scn open_scn_ = kNoScn;
  std::uint32_t next_part_ = 0;
};

}  // namespace streams::format
