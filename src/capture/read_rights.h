#pragma once

#include "pg/guard.h"

namespace streams::capture {

// Which tables the capture's user may read. Privileges are cached from the current catalog when the rules load. For WAL
// written after that, the historic snapshot is newer, so it is used instead.
class ReadRights {
 public:
  // Outside decoding.
  void load(Oid user);

  // During decoding, for a change at `scn`. A right to any table of the lineage is enough. If the cached privileges
  // deny it, this throws. If only the historic snapshot does, it exits, and the next worker caches them anew. Returns
  // the SCN up to which the answer is valid.
  Scn check(std::span<const Oid> lineage, Scn scn) const;

 private:
  Oid user_ = InvalidOid;
  std::string user_name_;
  bool is_superuser_ = false;
  std::unordered_map<Oid, bool> is_readable_;
  Scn loaded_at_ = kNoScn;
};

}  // namespace streams::capture
