#include "pg/server.h"

#include "apply/table/out_of_step.h"

#include "apply/table/own_rows.h"
#include "pg/function.h"
#include "pg/names.h"
#include "pg/query.h"
#include "apply/queries.h"

namespace streams::apply {
namespace {

// The table that the changes are written to, which is the one that a copy replaces.
const format::TableName& written_table(std::int32_t apply_id, std::span<const format::TableName> names) {
  if (names.size() == 1) return names.front();
  const auto found =
      std::ranges::find_if(names, [&](const format::TableName& name) { return queries::has_target(apply_id, name); });
  return found != names.end() ? *found : names.front();
}

}  // namespace

std::size_t count_to_barrier(std::span<const format::Change> changes) {
  for (std::size_t i = 0; i < changes.size(); ++i) {
    if (changes[i].command == format::Command::Ddl) return i + 1;
    if (i > 0 && is_table_event(changes[i])) return i;
  }
  return 0;
}

void TableEvents::enter(Scn commit_scn) {
  if (std::exchange(commit_scn_, commit_scn) == commit_scn) return;
  last_statement_ = kNoScn;
  departed_.clear();
}

void TableEvents::note_statement(const format::Change& statement, Scn commit_scn) {
  enter(commit_scn);
  last_statement_ = statement.scn;
}

void TableEvents::take(std::int32_t apply_id, const format::Change& event, std::span<const format::TableName> names,
                       Scn commit_scn) {
  enter(commit_scn);
  const std::string text = pg::local_name(event.table->event, pg::encoding_of(*event.table));
  const auto [table_id, statement_start] = queries::event_heading(text);
  const bool was_run = last_statement_ >= statement_start;
  const format::TableName own = pg::local_lineage(*event.table).front();
  const format::TableName& written = written_table(apply_id, names);
  const auto departure = departed_.extract(table_id);
  const std::string standing = queries::take_table_event(
      text, {apply_id, own, written, commit_scn, was_run, departure.empty() ? std::string() : departure.mapped()});
  if (!standing.empty()) departed_[table_id] = standing;
}

void check_spares_detached(std::string_view source_database, const std::map<Oid, std::string>& removed) {
  for (const auto& entry : removed) {
    const Oid table = entry.first;
    if (pg::call([&] { return get_rel_relkind(table); }) != RELKIND_PARTITIONED_TABLE) continue;
    for (const Oid partition : queries::detached_partitions(source_database, table)) {
      if (removed.contains(partition) || !has_rows(partition, entry.second)) continue;
      throw Failure(sqlstate::kNotReady,
                    cat("TRUNCATE of ", pg::name_of_table(table), " would also remove the rows of ",
                        pg::name_of_table(partition), ", which the source has detached and kept"),
                    "Detach it here too, as streams_adm.health_check advises, and retry the transaction with "
                    "apply_adm.execute_error.");
    }
  }
}

STREAMS_FUNCTION(has_row_where) { PG_RETURN_BOOL(has_rows(PG_GETARG_OID(0), pg::text_argument(fcinfo, 1))); }

}  // namespace streams::apply
