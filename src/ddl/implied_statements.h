// Changes of definition that a statement makes in passing, and that travel as statements of their own.
#pragma once

#include "pg/commands.h"

namespace streams::ddl {

class ImpliedStatements {
 public:
  // Before the statement runs. `travels` is whether it does so itself.
  ImpliedStatements(Node* command, bool travels);

  // After it.
  void log() const;

  struct Kind;

 private:
  struct Watched {
    const Kind* kind;
    Oid table;
    // The text of an array.
    std::string before;
  };

  void watch(const Kind& kind, const RangeVar* name);

  std::vector<Watched> watched_;
};

// For a statement that does not travel itself.
bool may_rebuild_indexes(const Node* command);

// The step of an ALTER TABLE that detaches a partition concurrently, if it has one.
const PartitionCmd* concurrent_detach_in(Node* command);

}  // namespace streams::ddl
