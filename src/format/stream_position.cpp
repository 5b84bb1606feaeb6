#include "format/stream_position.h"

#include "base/failure.h"
#include "base/text.h"

namespace streams::format {

StreamPosition::Fit StreamPosition::advance(const BatchHeader& header) {
  if (header.end_scn <= boundary_) return Fit::Duplicate;
  if (header.follows > boundary_) {
    throw gap(cat("the next batch follows SCN ", header.follows, ", but changes have arrived only up to ", boundary_));
  }
  if (header.part != 0 && (header.end_scn != open_scn_ || header.part != next_part_)) {
    throw gap(cat("part ", header.part, " of the transaction at SCN ", header.end_scn, " came out of order"));
  }
  const Fit fit = header.part == 0 && is_inside_transaction() ? Fit::Restart : Fit::Next;
  open_scn_ = header.end_scn;
  next_part_ = header.is_continued ? header.part + 1 : 0;
  if (!header.is_continued) boundary_ = header.end_scn;
  return fit;
}

}  // namespace streams::format
