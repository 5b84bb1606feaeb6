#pragma once

#include "setup/route_filter.h"
#include "setup/snapshot.h"
#include "setup/row_digest.h"

namespace streams::setup {

// The slot's row with all its values in line. Call it inside pg::call.
HeapTuple whole_tuple(TupleTableSlot* slot);

// Reads a table's rows range by range, as inserts. It holds a lock only while it reads a range.
class TableReader {
 public:
  enum class Outcome { Read, Locked, Changed };

  // Make it in the snapshot's first look. `table` may be partitioned, or InvalidOid for one with no rows.
  TableReader(Oid table, Oid reader);

  // Whether it has one leaf, with few pages.
  bool is_small() const;
  bool is_at_end() const { return leaf_ == leaves_.size(); }

  // Packs the next range. Changed means that the snapshot can no longer read the table. Call it between transactions.
  // With a digest, it packs only the rows that the digest takes.
  Outcome read(const CopySnapshot& snapshot, const Route& route, SourceDigest* digest, std::string& pack);
  void rewind() { leaf_ = 0; }

  std::int64_t rows() const { return rows_; }
  std::int64_t pages_read() const;
  // An estimate, until each partition has been reached.
  std::int64_t pages() const;

 private:
  struct Leaf {
    Oid id;
    std::string digest;
    std::int64_t pages;
  };

  std::string read_range(Relation table, const CopySnapshot& snapshot, const Route& route, SourceDigest* digest);

  Oid table_;
  std::vector<Leaf> leaves_;
  // Set if only some rows are copied.
  std::optional<std::set<std::int64_t>> wanted_places_;
  std::size_t leaf_ = 0;
  // The last row read; of block zero and offset zero before the first.
  ItemPointerData position_{};
  std::int64_t rows_ = 0;
};

}  // namespace streams::setup
