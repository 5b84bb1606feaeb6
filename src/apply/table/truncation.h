// Applying a source's TRUNCATE. Only that source's rows go: a table or a partition that holds nothing else is
// truncated, and from any other they are deleted. Where they cannot be told from the rest, nothing goes.
#pragma once

#include "apply/table/open_tables.h"
#include "apply/settings/write_policy.h"
#include "format/lcr.h"
#include "apply/table/own_rows.h"

namespace streams::apply {

// Gathers the tables of a source's TRUNCATE, and empties them in one command, as foreign keys among them require.
class Truncation {
 public:
  bool is_empty() const { return requests_.empty(); }
  bool can_take(const format::Change& change) const { return is_empty() || change.command == command_; }

  void add(const format::Change& change, std::span<const format::TableName> names);

  // Takes the place of delete_rows() for the rows of a table that is not truncated.
  using Remover = std::function<void(Oid table, std::string_view condition, DeferredWork& deferred)>;

  // No table may be open in `tables`.
  void run(OpenTables& tables, const WritePolicy& policy, const Remover& remove = delete_rows);

  // The parts of run() that do not depend on where the tables are.
  struct Request {
    std::vector<format::TableName> lineage;
    std::vector<format::TableName> names;
    format::TruncatedRows rows;
    std::uint32_t bound_checksum;
    // The table that it goes to, and its place in the lineage.
    Oid target = InvalidOid;
    std::size_t level = 0;
  };

  std::vector<Request> take_requests() { return std::exchange(requests_, {}); }
  bool restarts_identity() const { return command_ == format::Command::TruncateRestartingIdentity; }
  static std::vector<const Request*> without_repeats(std::vector<Request>& requests);

 private:
  static Oid find_equal_partition(const Request& request);
  static void find_rows(const Request& request, std::map<Oid, std::string>& conditions);

  format::Command command_ = format::Command::Truncate;
  std::vector<Request> requests_;
};

}  // namespace streams::apply
