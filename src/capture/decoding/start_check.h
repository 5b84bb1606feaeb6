// Proves that a slot gives every transaction that is needed of it, whole.
//
// A slot that was copied from another server may lack the saved snapshot at which it restarts. The server then builds
// or finds a later one, and silently passes over the changes before that.
#pragma once

#include <optional>
#include <set>
#include <string>

#include "base/scn.h"
#include "pg/server.h"

namespace streams::capture {

class StartCheck {
 public:
  bool is_over() const { return is_consistent_ && partial_ && partial_->empty(); }

  // Call it for each record, before that is decoded. Throws a gap at a commit after `start` that would be incomplete.
  void check(LogicalDecodingContext* context, Scn start, const std::string& capture_name);

 private:
  bool is_consistent_ = false;
  // Those that were open when the server began to keep changes; unset until then.
  std::optional<std::set<TransactionId>> partial_;
};

}  // namespace streams::capture
