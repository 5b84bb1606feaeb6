#include "pg/server.h"

#include "apply/table/out_of_step.h"

#include "pg/catalog_access.h"
#include "apply/table/own_rows.h"
#include "pg/function.h"
#include "pg/names.h"
#include "pg/query.h"

namespace streams::out_of_step {
namespace {

// The table that the changes are written to, which is the one that a copy replaces.
const core::TableName& written_table(std::int32_t apply_id, std::span<const core::TableName> names) {
  if (names.size() == 1) return names.front();
  const auto found = std::ranges::find_if(names, [&](const core::TableName& name) {
    return pg::query_value<bool>("SELECT streams_catalog.target_of($1, ($2, $3)::streams_catalog.scope) IS NOT NULL",
                                 apply_id, name.schema, name.name);
  });
  return found != names.end() ? *found : names.front();
}

}  // namespace

std::size_t count_to_barrier(std::span<const core::Change> changes) {
  for (std::size_t i = 0; i < changes.size(); ++i) {
    if (changes[i].command == core::Command::Ddl) return i + 1;
    if (i > 0 && is_table_event(changes[i])) return i;
  }
  return 0;
}

void TableEvents::enter(Scn commit_scn) {
  if (std::exchange(commit_scn_, commit_scn) == commit_scn) return;
  last_statement_ = core::kNoScn;
  departed_.clear();
}

void TableEvents::note_statement(const core::Change& statement, Scn commit_scn) {
  enter(commit_scn);
  last_statement_ = statement.scn;
}

void TableEvents::take(std::int32_t apply_id, const core::Change& event, std::span<const core::TableName> names,
                       Scn commit_scn) {
  enter(commit_scn);
  const std::string text = pg::local_name(event.table->event, pg::encoding_of(*event.table));
  const auto [table_id, statement_start] =
      pg::query<Oid, Scn>("SELECT * FROM jsonb_to_record($1::jsonb) AS (table_id oid, statement_start pg_lsn)", text)
          .front();
  const bool was_run = last_statement_ >= statement_start;
  const core::TableName own = pg::local_lineage(*event.table).front();
  const core::TableName& written = written_table(apply_id, names);
  const auto departure = departed_.extract(table_id);
  const auto standing = pg::query_value<std::string>(
      R"(SELECT streams_catalog.take_table_event(jsonb_populate_record(
             NULL::streams_catalog.table_event_fields, $1::jsonb || jsonb_build_object(
                 'apply_id', $2, 'subject', ($3, $4)::streams_catalog.scope, 'written', ($5, $6)::streams_catalog.scope,
                 'scn', $7 - 1, 'was_run', $8, 'former_standing', nullif($9, '')))))",
      text, apply_id, own.schema, own.name, written.schema, written.name, commit_scn, was_run,
      departure.empty() ? std::string() : departure.mapped());
  if (!standing.empty()) departed_[table_id] = standing;
}

bool lets_ddl_pass(std::int32_t load_id) {
  return pg::query_value<bool>(
      R"(SELECT streams_catalog.target_of(l) IS NOT NULL
         FROM streams_catalog.load l JOIN streams_catalog.table_note USING (apply_id, schema_name, object_name)
         WHERE load_id = $1 AND kind = 'ROWS' AND l.scn IS NULL)",
      load_id);
}

void check_spares_detached(std::string_view source_database, const std::map<Oid, std::string>& removed) {
  for (const auto& entry : removed) {
    const Oid table = entry.first;
    if (pg::call([&] { return get_rel_relkind(table); }) != RELKIND_PARTITIONED_TABLE) continue;
    std::vector<std::tuple<Oid>> detached;
    apply::with_catalog_rights(
        [&] { detached = pg::query<Oid>("SELECT streams_catalog.detached_in($1, $2)", source_database, table); });
    for (const auto& [partition] : detached) {
      if (removed.contains(partition) || !apply::has_rows(partition, entry.second)) continue;
      throw Failure(sqlstate::kNotReady,
                    cat("TRUNCATE of ", pg::name_of_table(table), " would also remove the rows of ",
                        pg::name_of_table(partition), ", which the source has detached and kept"),
                    "Detach it here too, as streams_adm.health_check advises, and retry the transaction with "
                    "apply_adm.execute_error.");
    }
  }
}

STREAMS_FUNCTION(has_row_where) { PG_RETURN_BOOL(apply::has_rows(PG_GETARG_OID(0), pg::text_argument(fcinfo, 1))); }

}  // namespace streams::out_of_step
