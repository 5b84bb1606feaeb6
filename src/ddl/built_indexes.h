// A statement is replayed under the settings that its connection had at the source. But an index that it builds is kept
// up and searched under this database's. If those differ, an index that calls a user's function is built again.
#pragma once

#include "pg/commands.h"

namespace streams::ddl {

class BuiltIndexes {
 public:
  // Under the statement's settings, before it runs.
  explicit BuiltIndexes(Node* command);

  // After it.
  void rebuild() const;

 private:
  // Null if there will be nothing to do.
  const RangeVar* table_ = nullptr;
  std::vector<Oid> older_files_;
};

}  // namespace streams::ddl
