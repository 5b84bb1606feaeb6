#pragma once

#include "setup/local_snapshot.h"

namespace streams::setup {

// The slot's row with all its values in line. Call it inside pg::call.
HeapTuple whole_tuple(TupleTableSlot* slot);

// Scans a table of this database.
class LocalReader final : public TableReader {
 public:
  LocalReader(const LocalSnapshot& snapshot, Oid table, Oid reader);

  Outcome read(const Route& route, SourceDigest* digest, std::string& pack) override;

 private:
  std::string read_range(Relation table, const Route& route, SourceDigest* digest);

  const LocalSnapshot& snapshot_;
  Oid table_;
  std::vector<queries::Leaf> leaves_;
  // Set if only some rows are copied.
  std::optional<std::set<std::int64_t>> wanted_places_;
  // Of the last row read in its page; zero before a leaf's first.
  OffsetNumber offset_ = 0;
};

}  // namespace streams::setup
