// Changes that a member made before it had run DDL that this database has run.
//
// At that member the statement will come after them. So here each becomes what the statement will make of its row: it
// gets the new names and the added columns' values, and loses the dropped columns, or is dropped with its table.
#pragma once

#include "apply/member/queries.h"
#include "apply/settings/write_policy.h"

namespace streams::apply::member {

// For one local transaction.
class LateChanges {
 public:
  using Names = std::span<const format::TableName>;

  struct Adapted {
    // Null if its table has been dropped.
    const format::Change* change;
    Names names;
  };

  LateChanges(std::int32_t apply_id, Pace pace) : apply_id_(apply_id), pace_(pace) {}

  // The result lasts until the next call. Only the replay adapts a change: the fast path fails.
  Adapted adapt(const format::Change& change, Names names, Scn commit_scn);

  // Call it once the tables that were written are locked. Throws if DDL has committed since they were adapted.
  void confirm();

 private:
  std::vector<queries::UnseenDdl> read() const;
  // False if the statement is about another table.
  bool follow(const queries::UnseenDdl& ddl, format::TableDefinition& table);

  std::int32_t apply_id_;
  Pace pace_;
  std::optional<std::vector<queries::UnseenDdl>> unseen_;
  format::Change change_;
  std::vector<format::TableName> names_;
  std::vector<format::Value> old_row_;
  std::vector<format::Value> new_row_;
  std::deque<std::string> added_values_;
};

}  // namespace streams::apply::member
