#include "pg/server.h"

#include "apply/remote/queries.h"

#include "pg/query.h"

namespace streams::apply::remote::queries {
namespace {

std::vector<Oid> oids_in(const std::string& description, const char* key) {
  return pg::query_column<Oid>("SELECT jsonb_array_elements_text($1::jsonb -> $2)::oid", description, key);
}

std::vector<ColumnFacts> columns_in(const std::string& description) {
  using Row = ColumnFacts;
  return pg::query<&Row::place, &Row::name, &Row::type, &Row::built_in_type, &Row::modifier, &Row::equals, &Row::is_key,
                   &Row::is_generated, &Row::is_fixed, &Row::is_domain, &Row::is_array, &Row::is_bytewise,
                   &Row::has_money>(
      R"(SELECT * FROM jsonb_to_recordset($1::jsonb -> 'columns')
         AS (place int, name text, type text, built_in_type text, modifier int, equals text, is_key bool,
             is_generated bool, is_fixed bool, is_domain bool, is_array bool, is_bytewise bool, has_money bool)
         ORDER BY place)",
      description);
}

}  // namespace

TableFacts describe_table(std::int32_t apply_id, const TableRequest& request) {
  std::vector<std::string> schemas;
  std::vector<std::string> names;
  for (const format::TableName& name : request.names) {
    schemas.push_back(name.schema);
    names.push_back(name.name);
  }
  const auto description = pg::query_value<std::string>(
      "SELECT streams_catalog.far_table($1, $2, $3, format('%I.%I', $4, $5), $6, $7)", apply_id, schemas, names,
      request.source.schema, request.source.name, request.columns, request.logged_columns);
  using Row = TableFacts;
  TableFacts facts = pg::query<&Row::id, &Row::root, &Row::place, &Row::digest, &Row::is_partitioned,
                               &Row::unlogged_key_column, &Row::is_key_unique, &Row::is_observed, &Row::has_triggers,
                               &Row::keeps_order, &Row::allows_merging, &Row::has_independent_rows, &Row::numbers_rows,
                               &Row::widest_index, &Row::has_deferrable_index, &Row::acts_on_others>(
                         R"(SELECT * FROM jsonb_to_record($1::jsonb)
             AS (id oid, root oid, place int, digest text, is_partitioned bool,
                 unlogged_key_column text, is_key_unique bool, is_observed bool, has_triggers bool, keeps_order bool,
                 allows_merging bool, has_independent_rows bool, numbers_rows bool, widest_index int,
                 has_deferrable_index bool, acts_on_others bool))",
                         description)
                         .at(0);
  facts.columns = columns_in(description);
  facts.deleting_parents = oids_in(description, "deleting_parents");
  facts.updating_parents = oids_in(description, "updating_parents");
  return facts;
}

void remove_rows(std::int32_t apply_id, const Removal& removal) {
  pg::execute("SELECT streams_catalog.remove_far_rows($1, $2, $3, $4, $5, $6, $7)", apply_id, removal.tables,
              removal.conditions, removal.obstacles, removal.is_for_copy, removal.is_reload, removal.restarts_identity);
}

bool is_immutable_built_in(const std::string& name) {
  return pg::query_value<bool>(R"(SELECT bool_or(provolatile = 'i') AND bool_and(provolatile <> 'v') FROM pg_proc
                                  WHERE proname = $1::name AND pronamespace = 'pg_catalog'::regnamespace)",
                               name);
}

std::vector<ddl::queries::NamedPart> run_ddl(std::int32_t apply_id, const format::DdlRecord& record,
                                             const std::vector<std::string>& texts,
                                             const format::DdlRecord::Pairs& settings, bool may_be_absent) {
  std::vector<std::string> flat_settings;
  for (const auto& [name, value] : settings) flat_settings.insert(flat_settings.end(), {name, value});
  using Row = ddl::queries::NamedPart;
  return pg::query<&Row::definition, &Row::name, &Row::renaming>(
      R"(SELECT * FROM jsonb_to_recordset(streams_catalog.write_target(
             $1, 'SELECT streams_catalog.run_sent_ddl($1::jsonb)', jsonb_build_object(
                 'texts', $2, 'settings', jsonb_object($3), 'command_type', $4, 'role', $5, 'is_by_superuser', $6,
                 'schema_name', nullif($7, ''), 'object_name', nullif($8, ''), 'current_schema', $9,
                 'access', $10::jsonb, 'may_be_absent', $11, 'lists_parts', $12, 'replaced_rows', $13,
                 'resent_columns', $14, 'is_users_text', $15)::text)::jsonb)
         AS (definition text, name text, renaming text))",
      apply_id, texts, flat_settings, record.command_type, record.role, record.is_by_superuser, record.object.schema,
      record.object.name, record.current_schema, record.access, may_be_absent, !record.chosen_names.empty(),
      record.replaced_rows, record.resent_columns, record.is_users_text);
}

bool take_receipt_for_error(std::int32_t apply_id, std::int64_t error_id) {
  return pg::query_value<bool>("SELECT streams_catalog.take_receipt($1, 'error ' || $2) IS NULL", apply_id, error_id);
}

Positions reconcile(std::int32_t apply_id, std::int32_t lane_id) {
  using Row = Positions;
  return pg::query<&Row::far_scn, &Row::far_commit_time, &Row::own_scn, &Row::is_set_back>(
             "SELECT * FROM streams_catalog.reconcile_positions($1, $2)", apply_id, lane_id)
      .at(0);
}

void save_own_position(std::int32_t apply_id, std::int32_t lane_id, Scn scn) {
  pg::execute(R"(INSERT INTO streams_catalog.remote_position VALUES ($1, $2, $3)
                 ON CONFLICT (lane_id, process_id) DO UPDATE SET scn = excluded.scn)",
              lane_id, apply_id, scn);
}

}  // namespace streams::apply::remote::queries
