#pragma once

#include "setup/set_up.h"
#include "setup/table_reader.h"

namespace streams::setup {

// A view of the source that has exactly the commits up to an SCN, and that outlives transactions. It keeps its rows
// from vacuum until release(), or the process's end.
class CopySnapshot {
 public:
  CopySnapshot() = default;
  CopySnapshot(const CopySnapshot&) = delete;
  CopySnapshot& operator=(const CopySnapshot&) = delete;
  virtual ~CopySnapshot() = default;

  // Waits for the transactions that are open. `first_look` runs in a transaction, and must not write.
  virtual void take(const std::function<void()>& first_look) = 0;
  virtual void release() = 0;

  Scn scn() const { return scn_; }
  // Its name at the source. Empty if that is this database, where the first look's transaction has it as its own.
  const std::string& exported_name() const { return exported_name_; }

  // For the first look. A table may be partitioned, or InvalidOid for one with no rows.
  virtual std::vector<std::unique_ptr<TableReader>> readers_of(std::span<const Oid> tables) = 0;

 protected:
  Scn scn_ = kNoScn;
  std::string exported_name_;
};

}  // namespace streams::setup
