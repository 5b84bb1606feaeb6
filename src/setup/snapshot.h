#pragma once

#include "pg/guard.h"

namespace streams::setup {

// A view of the database that has exactly the commits up to an SCN, and that outlives transactions. A slot of this
// process keeps its rows from vacuum, until release() or the process's end.
class CopySnapshot {
 public:
  // Waits for the transactions that are open. `first_look` runs in a transaction that has the snapshot as its own, and
  // must not write.
  explicit CopySnapshot(const std::function<void(Scn)>& first_look);

  Scn scn() const { return scn_; }

  // A copy in the current memory context. Call it inside pg::call.
  Snapshot restore() const { return RestoreSnapshot(const_cast<char*>(serialized_.data())); }

  static void release();

 private:
  Scn scn_ = kNoScn;
  std::vector<char> serialized_;
};

}  // namespace streams::setup
