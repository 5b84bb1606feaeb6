#pragma once

#include "format/lcr.h"
#include "pg/guard.h"

namespace streams::capture {

// Reads WAL ahead of decoding, to learn how the next transaction ends. No record is read twice.
class Lookahead {
 public:
  // The first thing after `decoded` to end a transaction or subtransaction that may be this database's, if that is a
  // commit that decoding will deliver, and is found soon. The next call searches on.
  std::optional<format::Transaction> next_commit(Scn decoded);

 private:
  void search(XLogReaderState* reader);

  Scn searched_ = kNoScn;
  // Whether the record before searched_ ends something, and its transaction if it is a commit.
  bool has_found_ = false;
  std::optional<format::Transaction> commit_;
};

}  // namespace streams::capture
