// Foreign keys that act at the far end, where the link's user may not set session_replication_role.
//
// The source's WAL has a parent's change first, and then those that its cascade made. Those find their work done, which
// is no conflict. But a cascade there may also do what the source never did: the key may be only there, or a rule may
// have made a delete of an update. So the far end's own counts of changed rows are checked against the changes sent.
#pragma once

#include "pg/server.h"

#include "apply/remote/queries.h"
#include "apply/remote/shape.h"

namespace streams::apply::remote {

class Cascades {
 public:
  // Whether the far end must take its counts before this change is sent.
  bool starts_counting(const queries::TableFacts& table, format::Command command);
  // Tells the shape what an earlier change of the source transaction may have done to the row.
  void note(const queries::TableFacts& table, Scn commit_scn, Shape& shape);

  // At most how many rows the changes since then may have removed and updated, in the tables that keys act on.
  struct Counts {
    std::int64_t removed = 0;
    std::int64_t updated = 0;
  };
  std::optional<Counts> stop_counting() { return std::exchange(counts_, std::nullopt); }

 private:
  std::optional<Counts> counts_;
  // The tables in which this source transaction has deleted rows, and those in which it has deleted or updated any.
  Scn commit_scn_ = kNoScn;
  std::set<Oid> deleted_in_;
  std::set<Oid> changed_in_;
};

}  // namespace streams::apply::remote
