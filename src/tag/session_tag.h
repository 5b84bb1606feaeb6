// A connection's tag, and how it gets into WAL.
//
// Each record that a tagged connection writes bears a reserved replication origin, so a capture knows exactly which
// changes are tagged, and can pass over them undecoded. The value travels as a row of streams_catalog.tag, written
// ahead of a transaction's first write, and again after a change of tag or a rollback to a savepoint.
#pragma once

#include "pg/guard.h"
#include "pg/hooks.h"

namespace streams::tag {

inline constexpr std::size_t kMaxTagBytes = 2000;

// The server keeps no progress for this origin, so any number of connections can use it at once.
inline constexpr RepOriginId kTaggedOrigin = DoNotReplicateId;

// Whether the connection has a tag.
bool is_set();

// Installs the executor hook. TRUNCATE and COPY FROM write without passing it, so they need the utility step.
void install_executor_hook();
void tag_utility_writes(const pg::UtilityCall& utility);

// For code that writes without the executor: call it first, and again after a subtransaction has aborted.
void before_write();

// Gives the connection another tag for a while. Empty is none.
class Scope {
 public:
  explicit Scope(std::string tag);
  Scope(const Scope&) = delete;
  Scope& operator=(const Scope&) = delete;
  ~Scope();

 private:
  std::string outer_;
};

}  // namespace streams::tag
