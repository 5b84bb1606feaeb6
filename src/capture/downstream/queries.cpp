#include "pg/server.h"

#include "capture/downstream/queries.h"

#include "pg/query.h"

namespace streams::capture::downstream::queries {
namespace {

std::optional<std::string> json_of(const Facts* facts) {
  return facts != nullptr && !facts->json.empty() ? std::optional(facts->json) : std::nullopt;
}

}  // namespace

std::optional<Downstream> downstream(std::int32_t capture_id) {
  return pg::query_row<&Downstream::server, &Downstream::primary_server, &Downstream::object_name,
                       &Downstream::source_database, &Downstream::needs_text>(
      R"(SELECT streams_catalog.find_link(link_name), streams_catalog.find_link(coalesce(primary_link_name, link_name)),
                object_name, link_name, needs_text
         FROM streams_catalog.downstream WHERE process_id = $1 FOR KEY SHARE)",
      capture_id);
}

void forget_primary(std::int32_t capture_id) {
  pg::execute("UPDATE streams_catalog.downstream SET primary_link_name = NULL WHERE process_id = $1", capture_id);
}

void require_text(std::int32_t capture_id) {
  pg::execute("UPDATE streams_catalog.downstream SET needs_text = true WHERE process_id = $1", capture_id);
}

void forget_source_tables(std::int32_t capture_id) {
  pg::execute("SELECT streams_catalog.forget_source_tables($1)", capture_id);
}

Witness witness(std::int32_t capture_id) {
  return pg::query_row<&Witness::server_start, &Witness::scn, &Witness::commit_time, &Witness::until>(
             R"(SELECT server_start, witness_scn, witness_time, witness_until FROM streams_catalog.downstream
                WHERE process_id = $1 AND server_start IS NOT NULL)",
             capture_id)
      .value_or(Witness{});
}

void store_witness(std::int32_t capture_id, const Witness& witness) {
  pg::execute(R"(UPDATE streams_catalog.downstream
                 SET (server_start, witness_scn, witness_time, witness_until) = ($2, $3, $4, $5)
                  WHERE process_id = $1)",
              capture_id, witness.server_start, witness.scn, witness.commit_time, witness.until);
}

Plan plan(std::int32_t capture_id) {
  return pg::query_row<&Plan::wanted, &Plan::is_published, &Plan::needs_inspection, &Plan::has_ddl>(
             R"(SELECT wanted, published = wanted, needs_inspection, (wanted -> 'has_ddl')::boolean
                FROM streams_catalog.downstream, streams_catalog.wanted_tables($1) AS wanted WHERE process_id = $1)",
             capture_id)
      .value_or(Plan{});
}

std::string helper_script(const std::string& name, int major_version) {
  return pg::query_value<std::string>("SELECT streams_catalog.helper_script($1, $2)", name, major_version);
}

std::string places_at(std::int32_t capture_id, Scn scn) {
  return pg::query_value<std::string>("SELECT streams_catalog.places_in($1::jsonb)", facts_at(capture_id, scn));
}

PublishingStep parse_step(const std::optional<std::string>& answer) {
  return pg::query<&PublishingStep::has_changed, &PublishingStep::has_kept, &PublishingStep::busy,
                   &PublishingStep::trouble>(
             R"(SELECT * FROM jsonb_to_record($1::jsonb)
                    AS (has_changed boolean, has_kept boolean, busy text, trouble text))",
             answer)
      .at(0);
}

std::string known_memberships(std::int32_t capture_id) {
  return pg::query_value<std::string>("SELECT streams_catalog.known_memberships($1)", capture_id);
}

std::string new_memberships(std::int32_t capture_id, const std::string& facts) {
  return pg::query_value<std::string>("SELECT streams_catalog.new_memberships($1, $2::jsonb)", capture_id, facts);
}

bool record_inspection(std::int32_t capture_id, Scn scn, const std::string& facts, bool is_complete,
                       const std::string& wanted) {
  bool has_found = false;
  pg::in_transaction([&] {
    has_found = pg::query_value<bool>("SELECT streams_catalog.record_inspection($1, $2, $3::jsonb, $4)", capture_id,
                                      scn, facts, is_complete);
    pg::execute(
        "UPDATE streams_catalog.downstream SET published = $2::jsonb, needs_inspection = false WHERE process_id = $1",
        capture_id, wanted);
  });
  return has_found;
}

void require_inspection(std::int32_t capture_id) {
  pg::execute(
      "UPDATE streams_catalog.downstream SET needs_inspection = true WHERE process_id = $1 AND NOT needs_inspection",
      capture_id);
}

void note_obstacles(std::int32_t capture_id, const std::string& awaited, const std::string& trouble) {
  pg::execute(R"(UPDATE streams_catalog.downstream SET (waiting_for, trouble) = (nullif($2, ''), nullif($3, ''))
                 WHERE process_id = $1 AND (coalesce(waiting_for, ''), coalesce(trouble, '')) <> ($2, $3))",
              capture_id, awaited, trouble);
}

void note_synced(std::int32_t capture_id, Scn scn, pg::Time time) {
  pg::execute("UPDATE streams_catalog.downstream SET (synced_scn, synced_time) = ($2, $3) WHERE process_id = $1",
              capture_id, scn, time);
}

std::string facts_at(std::int32_t capture_id, Scn scn) {
  return pg::query_value<std::string>(
      R"(SELECT coalesce(jsonb_object_agg(table_id, facts), '{}') FROM (
             SELECT DISTINCT ON (table_id) * FROM streams_catalog.source_table
             WHERE process_id = $1 AND valid_from <= $2 AND origin <> 'CARRIED'
             ORDER BY table_id, valid_from DESC) AS newest)",
      capture_id, scn);
}

std::string inspected_facts(std::int32_t capture_id, Scn scn) {
  return pg::query_value<std::string>("SELECT streams_catalog.inspected_facts($1, $2)", capture_id, scn);
}

std::vector<Scn> inspections_after(std::int32_t capture_id, Scn scn) {
  return pg::query_column<Scn>(R"(SELECT DISTINCT valid_from FROM streams_catalog.source_table
                                  WHERE process_id = $1 AND valid_from > $2 AND origin <> 'JOURNAL')",
                               capture_id, scn);
}

std::vector<Facts> parse_facts(const std::string& facts_by_id) {
  return pg::query<&Facts::id, &Facts::json, &Facts::schema, &Facts::name, &Facts::parent, &Facts::captured_from,
                   &Facts::former_names, &Facts::bound, &Facts::condition, &Facts::condition_columns,
                   &Facts::has_own_key, &Facts::has_unvalidated, &Facts::is_partitioned, &Facts::partitions,
                   &Facts::has_gaps, &Facts::indexes>(
      R"(SELECT key::oid, facts, schema_name, object_name, parent, captured_from, former_names, bound, condition,
                array_remove(condition_columns, NULL), has_own_key, has_unvalidated, partitions IS NOT NULL, partitions,
                has_gaps, array_remove(indexes, NULL)
         FROM jsonb_each($1::jsonb), nullif(value, 'null') AS facts LEFT JOIN jsonb_to_record(facts) AS (
             schema_name text, object_name text, parent oid, captured_from pg_lsn, former_names text[], bound text,
             condition text, condition_columns text[], has_own_key boolean, has_unvalidated boolean, partitions int,
             has_gaps boolean, indexes text[]) ON true)",
      facts_by_id);
}

Facts next_facts(std::int32_t capture_id, const Facts* schemas, const Facts* before, const Facts& after, Scn scn,
                 const std::vector<std::string>& former_names) {
  return parse_facts(pg::query_value<std::string>(
                         R"(SELECT jsonb_build_object($1, streams_catalog.next_facts($2::jsonb, $3::jsonb, $4, $5,
                                streams_catalog.inherited_names($6, $7::jsonb, $1, $3::jsonb))))",
                         after.id, json_of(before), json_of(&after), scn, former_names, capture_id, json_of(schemas)))
      .at(0);
}

Facts next_schema_facts(const Facts* schemas, const std::string& old_name, const std::string& new_name) {
  return parse_facts(
             pg::query_value<std::string>(
                 "SELECT jsonb_build_object($1, streams_catalog.next_schema_facts($2::jsonb, $3, nullif($4, '')))",
                 kSchemaFacts, json_of(schemas), old_name, new_name))
      .at(0);
}

std::vector<format::TableName> names_in_former_schemas(const Facts* schemas, const format::TableName& name) {
  if (schemas == nullptr) return {};
  return pg::query<&format::TableName::schema, &format::TableName::name>(
      R"(SELECT former ->> 0, former ->> 1 FROM jsonb_array_elements(streams_catalog.names_in_former_schemas(
             $1::jsonb, jsonb_build_object('schema_name', $2, 'object_name', $3))) AS former)",
      schemas->json, name.schema, name.name);
}

std::vector<Event> events_between(const Facts* before, const Facts& after, Scn scn) {
  return pg::query<&Event::json, &Event::kind, &Event::column, &Event::backfill>(
      R"(SELECT event || jsonb_build_object('table_id', $1, 'statement_start', $4), event ->> 'kind',
                event ->> 'column_name', quote_literal(event #>> '{fill,value}')
         FROM streams_catalog.events_between($2::jsonb, $3::jsonb) AS event)",
      after.id, json_of(before), json_of(&after), scn);
}

void store_facts(std::int32_t capture_id, Scn scn, const Facts& facts) {
  pg::execute(R"(INSERT INTO streams_catalog.source_table VALUES ($1, $2, $3, $4::jsonb, 'JOURNAL')
                 ON CONFLICT (process_id, table_id, valid_from) DO UPDATE SET facts = excluded.facts)",
              capture_id, facts.id, scn, json_of(&facts));
}

void prune_source_tables(std::int32_t capture_id, Scn confirmed) {
  pg::execute("SELECT streams_catalog.prune_source_tables($1, $2)", capture_id, confirmed);
}

Entry parse_entry(const std::string& json) {
  return pg::query<&Entry::tag, &Entry::ordinal, &Entry::query, &Entry::context, &Entry::role, &Entry::logon_user,
                   &Entry::is_by_superuser, &Entry::schemas, &Entry::access, &Entry::transaction_time,
                   &Entry::statement_time, &Entry::settings, &Entry::creation, &Entry::refilled, &Entry::failure,
                   &Entry::tables>(
             R"(SELECT tag, ordinal, query, context, role, logon_user, is_by_superuser, array_remove(schemas, NULL),
                       access, transaction_time, statement_time,
                       ARRAY(SELECT unnest(ARRAY[key, value]) FROM jsonb_each_text(settings) WHERE value IS NOT NULL),
                       creation, refilled, failure, coalesce(tables, '{}')
                FROM jsonb_to_record($1::jsonb) AS (
                    tag text, ordinal int, query text, context text, role text, logon_user text,
                    is_by_superuser boolean, schemas text[], access jsonb, transaction_time timestamptz,
                    statement_time timestamptz, settings jsonb, creation text, refilled oid, failure text,
                    tables jsonb))",
             json)
      .at(0);
}

std::vector<Object> parse_objects(const std::string& json, const char* key) {
  return pg::query<&Object::type, &Object::identity, &Object::id, &Object::schema, &Object::name, &Object::relation,
                   &Object::relation_name>(
      R"(SELECT * FROM jsonb_to_recordset(nullif($1::jsonb -> $2, 'null'))
             AS (type text, identity text, id oid, schema_name text, object_name text, relation oid,
                 relation_name text))",
      json, key);
}

format::TableName some_ddl_scope(std::int32_t capture_id) {
  return pg::query_row<&format::TableName::schema, &format::TableName::name>(
             R"(SELECT schema_name, object_name FROM streams_catalog.effective_rule
                WHERE process_id = $1 AND rule_type = 'DDL' AND NOT is_negative ORDER BY rule_id LIMIT 1)",
             capture_id)
      .value_or(format::TableName{});
}

bool is_immutable_function(const std::string& name) {
  return pg::query_value<bool>(
      R"(SELECT bool_and(provolatile = 'i' OR proname IN ('now', 'to_char', 'to_date', 'to_timestamp', 'to_jsonb',
                                                          'to_json', 'concat', 'format', 'length', 'timezone',
                                                          'date_trunc', 'extract', 'date_part'))
         FROM pg_proc WHERE proname = $1::name AND pronamespace = 'pg_catalog'::regnamespace)",
      name);
}

std::optional<std::string> take_due_beat(std::int32_t capture_id) {
  return pg::query_value<std::optional<std::string>>("SELECT streams_catalog.take_due_beat($1)", capture_id);
}

std::vector<SequenceJob> sequence_jobs(std::int32_t capture_id, bool only_due) {
  return pg::query<&SequenceJob::sender_id, &SequenceJob::request>(
      R"(SELECT process_id, request
         FROM streams_catalog.sequence_job, streams_catalog.sequence_requests(process_id)
         WHERE capture_id = $1 AND (next_look <= now() OR NOT $2))",
      capture_id, only_due);
}

std::vector<std::string> sequence_messages(std::int32_t sender_id, const std::optional<std::string>& values) {
  return pg::query_column<std::string>(
      "SELECT cargo FROM streams_catalog.sequence_messages($1, ARRAY[$2::jsonb], clock_timestamp())", sender_id,
      values);
}

}  // namespace streams::capture::downstream::queries
