#pragma once

#include "pg/guard.h"

namespace streams::capture {

// Which tables the capture's user may read. Rights count as of now, but decoding sees only the past, so the present is
// read ahead of time, and the past stands in for what has happened since.
class ReadRights {
 public:
  // Outside decoding.
  void load(Oid user);

  // During decoding, for a change at `scn`. A right to any table of the lineage will do. Throws if there is none, or
  // exits so that the next worker looks at the present again. Returns up to where the answer holds, if no right
  // changes.
  Scn check(std::span<const Oid> lineage, Scn scn) const;

 private:
  Oid user_ = InvalidOid;
  std::string user_name_;
  bool is_superuser_ = false;
  std::unordered_map<Oid, bool> is_readable_;
  Scn loaded_at_ = core::kNoScn;
};

}  // namespace streams::capture
