// At the destination: taking the table events that table_watch.h explains.
//
// An event is judged against the tables as they are at its place in the stream, and what comes of it commits with the
// apply's position. If a table's rows are no longer the source's, its later changes are held, as they are for a copy.
#pragma once

#include "format/lcr.h"
#include "pg/guard.h"

namespace streams::apply {

inline bool is_table_event(const format::Change& change) { return change.command == format::Command::TableEvent; }

inline bool starts_with_table_event(std::span<const format::Change> changes) {
  return !changes.empty() && is_table_event(changes.front());
}

// How many changes must be applied before the next can be admitted: through the first DDL statement, or up to the
// first event that follows another change. Zero if there is no such place.
std::size_t count_to_barrier(std::span<const format::Change> changes);

class TableEvents {
 public:
  // The apply has taken a DDL statement, which does here what its events tell of.
  void note_statement(const format::Change& statement, Scn commit_scn);

  // `names` are those under which the table may exist here, best first.
  void take(std::int32_t apply_id, const format::Change& event, std::span<const format::TableName> names,
            Scn commit_scn);

 private:
  void enter(Scn commit_scn);

  // The rest is about this source transaction.
  Scn commit_scn_ = kNoScn;
  Scn last_statement_ = kNoScn;
  // How each table stood when it left its name or its parent, by its OID at the source.
  std::unordered_map<Oid, std::string> departed_;
};

// Throws if a TRUNCATE would remove rows that the source has detached and kept. `removed` has the condition of the
// rows that go from each table.
void check_spares_detached(std::string_view source_database, const std::map<Oid, std::string>& removed);

}  // namespace streams::apply
