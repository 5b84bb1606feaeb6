#include "pg/server.h"

#include "apply/queries.h"

#include "pg/catalog_access.h"

namespace streams::apply::queries {

std::optional<ApplyRow> apply_row(std::int32_t apply_id) {
  return pg::query_row<&ApplyRow::user, &ApplyRow::source_database, &ApplyRow::tag, &ApplyRow::may_be_captured,
                       &ApplyRow::instantiation_key, &ApplyRow::link_name, &ApplyRow::server, &ApplyRow::object_name,
                       &ApplyRow::members>(
      R"(SELECT run_as, source_database, tag,
                EXISTS (SELECT FROM streams_catalog.capture_scope
                        WHERE NOT is_negative AND (include_tagged_lcr OR coalesce(apply.tag, '') = '')),
                streams_catalog.instantiation_key(source_database, link_name), link_name,
                CASE WHEN link_name IS NOT NULL THEN streams_catalog.find_link(link_name) END, object_name,
                (SELECT count(*)::int FROM streams_catalog.group_member HAVING bool_or(apply_id = $1))
         FROM streams_catalog.apply JOIN streams_catalog.process USING (process_id)
         LEFT JOIN streams_catalog.remote_apply USING (process_id) WHERE process_id = $1)",
      apply_id);
}

std::vector<HandlerRow> handlers(std::int32_t apply_id, Oid apply_user) {
  using Row = HandlerRow;
  return pg::query<&Row::table_schema, &Row::table_name, &Row::operation, &Row::schema, &Row::name, &Row::owner,
                   &Row::is_error_handler, &Row::assembles_lobs, &Row::may_run>(
      R"(SELECT schema_name, object_name, operation_name, function_schema, function_name, function_owner,
                is_error_handler, assembles_lobs, process_id IS NOT NULL OR streams_catalog.can_become(set_by, $2)
         FROM streams_catalog.handler
         WHERE process_id = $1 OR process_id IS NULL AND NOT streams_catalog.is_remote($1)
         ORDER BY process_id NULLS LAST, operation_name = 'DEFAULT')",
      apply_id, apply_user);
}

std::vector<std::int32_t> rules_that_may_read(std::int32_t apply_id) {
  return pg::query_column<std::int32_t>(
      R"(SELECT rule_id
         FROM streams_catalog.dated_rule,
              unnest(condition_functions || (transform_function || '(streams.lcr)')) AS signature
         WHERE process_id = $1 AND (SELECT provolatile FROM pg_proc WHERE oid = to_regprocedure(signature)) <> 'i')",
      apply_id);
}

std::vector<std::string> key_columns(const format::TableName& table) {
  return pg::query_column<std::string>(
      "SELECT column_name FROM streams_catalog.key_column WHERE schema_name = $1 AND object_name = $2", table.schema,
      table.name);
}

std::vector<ComparedColumn> compared_columns(const format::TableName& table) {
  return pg::query<&ComparedColumn::name, &ComparedColumn::on_update, &ComparedColumn::on_delete>(
      R"(SELECT column_name, on_update, on_delete FROM streams_catalog.compared_column
         WHERE schema_name = $1 AND object_name = $2)",
      table.schema, table.name);
}

std::vector<ConflictColumn> conflict_columns(const format::TableName& table) {
  return pg::query<&ConflictColumn::resolution_column, &ConflictColumn::method, &ConflictColumn::name>(
      R"(SELECT resolution_column, method_name, column_name FROM streams_catalog.conflict_column
         WHERE schema_name = $1 AND object_name = $2 ORDER BY 1)",
      table.schema, table.name);
}

std::vector<std::string> local_key(const format::TableName& table) {
  return pg::query_value<std::vector<std::string>>("SELECT streams_catalog.row_key($1, $2)", table.schema, table.name);
}

bool is_stamped(std::int32_t apply_id, const format::TableName& table) {
  return pg::query_value<bool>(R"(SELECT streams_catalog.is_stamped(c.oid) AND NOT streams_catalog.is_remote($1)
                                  FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
                                  WHERE nspname = $2::name AND relname = $3::name)",
                               apply_id, table.schema, table.name);
}

bool shares_writer_number(std::string_view source) {
  return pg::query_value<bool>(
      "SELECT streams_catalog.writer_number($1) = streams_catalog.writer_number(streams_catalog.global_name())",
      source);
}

std::int64_t add_conflict(const ResolvedConflict& row) {
  return pg::query_value<std::int64_t>(
      R"(INSERT INTO streams_catalog.resolved_conflict (
             apply_name, source_database, source_transaction_id, source_commit_scn, schema_name, object_name,
             method_name, resolution_column, winner, key_values, old_values, new_values, local_values)
         VALUES ((SELECT name FROM streams_catalog.process WHERE process_id = $1), nullif($2, ''),
                 nullif($3, '0'), $4, $5, $6, $7, $8, $9, $10::jsonb, $11::jsonb, $12::jsonb, $13::jsonb)
         RETURNING conflict_id)",
      row.apply_id, row.source_database, cat(row.transaction.xid), row.transaction.commit_scn, row.table.schema,
      row.table.name, row.method, row.resolution_column, row.winner, row.key_values, row.old_values, row.new_values,
      row.local_values);
}

void purge_conflicts(std::int64_t last_number) {
  // Another apply may be purging too, in a long transaction. The order and the limit keep the plan on the index.
  pg::execute(R"(DELETE FROM streams_catalog.resolved_conflict WHERE conflict_id = ANY (ARRAY(
                     SELECT conflict_id FROM streams_catalog.resolved_conflict
                     WHERE conflict_id <= $1 ORDER BY conflict_id LIMIT 10000 FOR UPDATE SKIP LOCKED)))",
              last_number);
}

std::optional<Instantiation> instantiation(std::int32_t apply_id, const format::TableName& name, bool is_ddl) {
  // Joined by OR, the three look-ups would read all the source's rows for each table.
  return pg::query_row<&Instantiation::distance, &Instantiation::scn>(
      R"(WITH source AS MATERIALIZED (SELECT source_database FROM streams_catalog.keyed_apply WHERE process_id = $1),
         own AS NOT MATERIALIZED (SELECT * FROM streams_catalog.instantiation WHERE source_database = (TABLE source))
         SELECT 0, scn FROM own WHERE schema_name = $2 AND object_name = $3
         UNION ALL
         SELECT 1, scn FROM own WHERE schema_name = $2 AND object_name IS NULL AND (is_recursive OR $4)
         UNION ALL
         SELECT 2, scn FROM own WHERE schema_name IS NULL AND object_name IS NULL AND (is_recursive OR $4)
         ORDER BY 1 LIMIT 1)",
      apply_id, name.schema, name.name, is_ddl);
}

bool has_route(std::int32_t apply_id, const format::TableName& table, std::int32_t lane_id) {
  return pg::query_value<bool>(R"(SELECT true FROM streams_catalog.table_route
                                  WHERE (process_id, schema_name, object_name, lane_id) = ($1, $2, $3, $4))",
                               apply_id, table.schema, table.name, lane_id);
}

std::int32_t claim_route(std::int32_t apply_id, const format::TableName& table, std::int32_t lane_id) {
  return pg::query_value<std::int32_t>(
      R"(WITH added AS (INSERT INTO streams_catalog.table_route VALUES ($1, $2, $3, $4)
                        ON CONFLICT DO NOTHING RETURNING lane_id)
         SELECT coalesce((TABLE added), (SELECT lane_id FROM streams_catalog.table_route
                                         WHERE (process_id, schema_name, object_name) = ($1, $2, $3)), $4))",
      apply_id, table.schema, table.name, lane_id);
}

std::vector<LoadMatch> loads_of(std::int32_t apply_id, const format::TableName& table, std::int32_t ignored_load) {
  return pg::query<&LoadMatch::load_id, &LoadMatch::distance>("SELECT * FROM streams_catalog.load_of($1, $2, $3, $4)",
                                                              apply_id, table.schema, table.name, ignored_load);
}

bool is_loading(std::int32_t load_id) {
  return pg::query_value<bool>("SELECT state = 'LOADING' FROM streams_catalog.load WHERE load_id = $1", load_id);
}

bool has_scn_of_resync(std::int32_t apply_id, const format::TableName& table) {
  return pg::query_value<bool>(
      R"(SELECT keeps_definition FROM streams_catalog.load JOIN streams_catalog.keyed_apply ON process_id = apply_id
         JOIN streams_catalog.instantiation USING (source_database, schema_name, object_name, scn)
         WHERE (apply_id, schema_name, object_name) = ($1, $2, $3))",
      apply_id, table.schema, table.name);
}

bool hold_change(std::int32_t load_id, Scn commit_scn, std::int32_t lane_id, Scn lane_start_scn,
                 std::string_view pack) {
  return pg::query_value<bool>("SELECT streams_catalog.hold_change($1, $2, $3, $4, $5)", load_id, commit_scn, lane_id,
                               lane_start_scn, pg::Bytes{pack});
}

bool lets_ddl_pass(std::int32_t load_id) {
  return pg::query_value<bool>(
      R"(SELECT streams_catalog.target_id(l) IS NOT NULL
         FROM streams_catalog.load l JOIN streams_catalog.table_note USING (apply_id, schema_name, object_name)
         WHERE load_id = $1 AND kind = 'ROWS' AND l.scn IS NULL)",
      load_id);
}

bool has_target(std::int32_t apply_id, const format::TableName& name) {
  return pg::query_value<bool>("SELECT streams_catalog.target_id($1, ($2, $3)::streams_catalog.scope) IS NOT NULL",
                               apply_id, name.schema, name.name);
}

EventHeading event_heading(const std::string& event) {
  return pg::query<&EventHeading::table_id, &EventHeading::statement_start>(
             "SELECT * FROM jsonb_to_record($1::jsonb) AS (table_id oid, statement_start pg_lsn)", event)
      .at(0);
}

std::string take_table_event(const std::string& event, const EventContext& context) {
  return pg::query_value<std::string>(
      R"(SELECT streams_catalog.take_table_event(jsonb_populate_record(
             NULL::streams_catalog.table_event_fields, $1::jsonb || jsonb_build_object(
                 'apply_id', $2, 'subject', ($3, $4)::streams_catalog.scope, 'written', ($5, $6)::streams_catalog.scope,
                 'scn', $7 - 1, 'was_run', $8, 'former_standing', nullif($9, '')))))",
      event, context.apply_id, context.subject.schema, context.subject.name, context.written.schema,
      context.written.name, context.commit_scn, context.was_run, context.former_standing);
}

std::vector<Oid> detached_partitions(std::string_view source_database, Oid table) {
  return pg::with_catalog_rights(
      [&] { return pg::query_column<Oid>("SELECT streams_catalog.detached_in($1, $2)", source_database, table); });
}

std::vector<OtherWriter> other_writers(std::string_view source_database, Oid table, bool is_for_copy) {
  using Row = OtherWriter;
  return pg::with_catalog_rights([&] {
    return pg::query<&Row::cause, &Row::prevention, &Row::tables, &Row::subset, &Row::subset_columns>(
        "SELECT cause, prevention, tables, subset, subset_columns FROM streams_catalog.other_writers($1, $2, NOT $3)",
        source_database, table, is_for_copy);
  });
}

void check_may_be_unlogged(Oid table) {
  pg::with_catalog_rights([&] {
    // It is missing until the extension has been updated.
    if (!pg::query_value<bool>("SELECT to_regproc('streams_catalog.check_may_be_unlogged') IS NOT NULL")) return;
    pg::execute("SELECT streams_catalog.check_may_be_unlogged($1)", table);
  });
}

TableBlock block_on_table(std::int64_t table_hash, std::int64_t key_shape) {
  return pg::query<&TableBlock::error_id, &TableBlock::has_rows>("SELECT * FROM streams_catalog.block_on_table($1, $2)",
                                                                 table_hash, key_shape)
      .at(0);
}

std::optional<BlockedRow> first_blocked_row(std::span<const std::int64_t> row_hashes) {
  return pg::query_row<&BlockedRow::place, &BlockedRow::error_id>("SELECT * FROM streams_catalog.first_blocked_row($1)",
                                                                  row_hashes);
}

std::vector<ScnRange> early_commits(std::int32_t apply_id, std::int32_t lane_id) {
  return pg::query<&ScnRange::follows, &ScnRange::end_scn>(
      "SELECT follows, end_scn FROM streams_catalog.early_commit WHERE lane_id = $1 AND process_id = $2", lane_id,
      apply_id);
}

void add_early_commit(std::int32_t apply_id, std::int32_t lane_id, ScnRange range) {
  pg::execute("INSERT INTO streams_catalog.early_commit VALUES ($1, $2, coalesce($3, '0/0'), $4)", lane_id, apply_id,
              range.follows, range.end_scn);
}

void erase_early_commits(std::int32_t apply_id, std::int32_t lane_id, Scn up_to) {
  pg::execute("DELETE FROM streams_catalog.early_commit WHERE lane_id = $1 AND process_id = $2 AND end_scn <= $3",
              lane_id, apply_id, up_to);
}

std::string next_transaction_id() {
  return pg::query_value<std::string>("SELECT pg_snapshot_xmax(pg_current_snapshot())::text");
}

bool is_horizon_past(const std::string& transaction_id) {
  return pg::query_value<bool>(
      R"(SELECT pg_snapshot_xmin(pg_current_snapshot()) >= $1::xid8 AND NOT EXISTS (
             SELECT FROM pg_stat_activity
             WHERE datname = current_database() AND backend_type <> 'autovacuum worker'
               AND age(backend_xmin) > age(xid($1::xid8))))",
      transaction_id);
}

}  // namespace streams::apply::queries
