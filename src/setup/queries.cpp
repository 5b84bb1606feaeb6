#include "pg/server.h"

#include "setup/queries.h"

#include "pg/commands.h"
#include "pg/query.h"

namespace streams::setup::queries {
namespace {

template <typename Enum, std::size_t Count>
Enum named(const std::array<const char*, Count>& names, std::string_view name) {
  return static_cast<Enum>(std::ranges::find(names, name) - names.begin());
}

// In the order of the enums.
constexpr std::array kModeNames{"SINGLE_SCN", "ONE_BY_ONE", "RESETLOGS", "DDL_ONLY", "NONE", "RESYNC"};

constexpr std::array kStepNames{"PREPARE", "DEFINE", "COPY", "FINISH", "CATCH UP", "DONE"};

constexpr std::array kStatusNames{"PENDING", "COPYING", "DONE", "ERROR"};

constexpr std::array kLoadStateNames{"LOADING", "DONE", "FAILED"};

// The members of the tables, each as an array.
struct Listing {
  explicit Listing(std::span<const TableToCopy> tables) {
    for (const TableToCopy& table : tables) {
      schemas.push_back(table.schema);
      names.push_back(table.name);
      relations.push_back(table.relation);
    }
  }

  std::vector<std::string> schemas;
  std::vector<std::string> names;
  std::vector<Oid> relations;
};

std::string literal(const std::string& text) {
  return pg::call([&] { return quote_literal_cstr(text.c_str()); });
}

std::string joining(const std::string& snapshot) {
  return cat("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY; SET TRANSACTION SNAPSHOT ", literal(snapshot), ";");
}

// A cast to text would run the users' functions, and is not always what the type prints. For xml, printing drops a
// declaration.
std::string as_sent(const format::Column& column) {
  std::string name = cat("t.", pg::quoted(column.name));
  if (column.is_binary) return name;
  if (column.type == format::TableName{"pg_catalog", "xml"}) return cat(name, "::text");
  return cat("CASE num_nulls(", name, ") WHEN 0 THEN concat(", name, ") END");
}

}  // namespace

Route route(std::int32_t worker_id) {
  return pg::query_row<&Route::capture_id, &Route::propagation_id, &Route::source_database, &Route::is_downstream>(
             R"(SELECT capture_id, propagation_id, source_database, streams_catalog.is_downstream(capture_id)
                FROM streams_catalog.destination JOIN streams_catalog.capture ON process_id = capture_id
                WHERE worker_id = $1)",
             worker_id)
      .value_or(Route{});
}

std::optional<Oid> link_of(std::int32_t propagation_id) {
  return pg::query_value<std::optional<Oid>>(
      "SELECT streams_catalog.find_receiver(link_name) FROM streams_catalog.destination WHERE propagation_id = $1",
      propagation_id);
}

bool has_connected(std::int32_t propagation_id) {
  return pg::query_value<bool>(
      "SELECT destination_identity IS NOT NULL FROM streams_catalog.propagation WHERE process_id = $1", propagation_id);
}

void lock_destination(std::int32_t worker_id) {
  pg::execute("SELECT FROM streams_catalog.destination WHERE worker_id = $1 FOR UPDATE", worker_id);
}

void set_waiting_for(std::int32_t worker_id, const std::string& awaited) {
  pg::execute("UPDATE streams_catalog.destination SET waiting_for = nullif($2, '') WHERE worker_id = $1", worker_id,
              awaited);
}

bool retire_worker(std::int32_t worker_id) {
  return pg::query_value<bool>("SELECT streams_catalog.retire_worker($1)", worker_id);
}

std::vector<Operation> open_operations(std::int32_t propagation_id) {
  struct Row {
    std::int32_t id = 0;
    std::string mode;
    std::string step;
    std::int32_t parallelism = 0;
    bool is_two_way = false;
    bool has_tables_to_copy = false;
    bool is_repair = false;
    bool is_join = false;
  };
  std::vector<Operation> operations;
  for (const Row& row : pg::query<&Row::id, &Row::mode, &Row::step, &Row::parallelism, &Row::is_two_way,
                                  &Row::has_tables_to_copy, &Row::is_repair, &Row::is_join>(
           R"(SELECT operation_id, mode, step, (options -> 'parallelism')::int, (options -> 'bi_directional')::boolean,
                     EXISTS (SELECT FROM streams_catalog.table_copy c
                             WHERE c.operation_id = o.operation_id AND status IN ('PENDING', 'COPYING')),
                     options ? 'is_repair', options ? 'joins'
              FROM streams_catalog.operation o WHERE propagation_id = $1 AND step <> 'DONE' ORDER BY operation_id)",
           propagation_id)) {
    operations.push_back({row.id, named<Mode>(kModeNames, row.mode), named<Step>(kStepNames, row.step), row.parallelism,
                          row.is_two_way, row.has_tables_to_copy, row.is_repair, row.is_join});
  }
  return operations;
}

std::optional<std::string> prepare_join(std::int32_t operation_id) {
  return pg::query_value<std::optional<std::string>>("SELECT streams_catalog.prepare_join($1)", operation_id);
}

std::optional<std::string> complete_join(std::int32_t operation_id) {
  return pg::query_value<std::optional<std::string>>("SELECT streams_catalog.complete_join($1)", operation_id);
}

void set_step(std::int32_t operation_id, Step step) {
  pg::execute("UPDATE streams_catalog.operation SET step = $2 WHERE operation_id = $1", operation_id,
              kStepNames.at(static_cast<std::size_t>(step)));
}

std::string operation_request(std::int32_t operation_id) {
  return pg::query_value<std::string>("SELECT streams_catalog.operation_request($1)", operation_id);
}

Preparation preparation(std::int32_t operation_id) {
  return pg::query<&Preparation::request, &Preparation::equal_at>(
             "SELECT request, (request ->> 'scn')::pg_lsn FROM streams_catalog.preparation_request($1) AS request",
             operation_id)
      .at(0);
}

void note_prepared(std::int32_t propagation_id, const std::string& apply_name) {
  pg::execute("SELECT streams_catalog.note_prepared($1, $2)", propagation_id, apply_name);
}

void note_repairs(std::int32_t operation_id, const std::optional<std::string>& counts) {
  pg::execute("SELECT streams_catalog.note_repairs($1, $2::jsonb)", operation_id, counts);
}

void start_following_sequences(std::int32_t operation_id) {
  pg::execute("SELECT streams_catalog.start_following_sequences($1)", operation_id);
}

std::vector<Oid> large_objects_to_copy(std::int32_t operation_id) {
  return pg::query_column<Oid>(
      R"(SELECT unnest(streams_catalog.large_objects_of(streams_catalog.source_in(options)))
         FROM streams_catalog.operation
         WHERE operation_id = $1 AND (mode IN ('SINGLE_SCN', 'ONE_BY_ONE') OR options ? 'is_repair')
           AND streams_catalog.global_scope() = ANY (scopes))",
      operation_id);
}

void send_large_objects(const Route& route, std::span<const Oid> ids) {
  for (const std::string& problem : pg::query_column<std::string>(
           R"(SELECT streams_catalog.send_large_objects(streams_catalog.source_of(capture_id),
                                                      streams_catalog.find_destination(link_name), $2::regrole, $3)
            FROM streams_catalog.destination WHERE propagation_id = $1)",
           route.propagation_id, route.owner, ids)) {
    pg::report(WARNING, problem);
  }
}

void request_mark() {
  pg::execute("SELECT streams_catalog.request_mark(streams_catalog.flush_wal()), streams_catalog.request_mark('0/0')");
}

std::optional<std::string> start_point_blocker(std::int32_t capture_id) {
  return pg::query_value<std::optional<std::string>>("SELECT streams_catalog.start_blocker($1, false, '-infinity')",
                                                     capture_id);
}

std::optional<std::string> snapshot_blocker(const Route& route, TransactionId next_transaction, pg::Time since) {
  return pg::query_value<std::optional<std::string>>(
      R"(SELECT coalesce(streams_catalog.start_blocker($1, true, $2),
                         CASE WHEN NOT $3 THEN streams_catalog.transaction_before($4::text::xid) END))",
      route.capture_id, since, route.is_downstream, Oid{next_transaction});
}

std::optional<std::string> way_back_blocker(const std::string& row_versions) {
  return pg::query_value<std::optional<std::string>>("SELECT streams_catalog.way_back_obstacle($1::jsonb)",
                                                     row_versions);
}

std::vector<TableToCopy> tables_to_copy(std::int32_t operation_id, const std::string& snapshot) {
  return pg::query<&TableToCopy::schema, &TableToCopy::name, &TableToCopy::relation, &TableToCopy::has_changed,
                   &TableToCopy::members>("SELECT * FROM streams_catalog.tables_to_copy($1, $2)", operation_id,
                                          snapshot);
}

std::string load_requests(std::int32_t operation_id, const std::string& snapshot, std::span<const TableToCopy> tables,
                          Scn scn) {
  const Listing listed(tables);
  return pg::query_value<std::string>("SELECT streams_catalog.load_requests($1, $2, $3, $4, $5, $6)", operation_id,
                                      snapshot, listed.schemas, listed.names, std::span<const Oid>(listed.relations),
                                      scn);
}

std::vector<WiderScope> wider_scopes(std::int32_t operation_id) {
  return pg::query<&WiderScope::request, &WiderScope::scn>(
      R"(SELECT streams_catalog.load_requests($1, '', ARRAY[schema_name], ARRAY[object_name], '{0}', scn), scn
         FROM streams_catalog.operation, unnest(scopes) AS scope
         WHERE operation_id = $1 AND object_name IS NULL AND mode <> 'RESYNC')",
      operation_id);
}

std::vector<Load> parse_loads(const std::optional<std::string>& answer) {
  struct Row {
    std::string id;
    bool is_missing = false;
    std::string state;
    Scn done_scn = kNoScn;
    bool is_late = false;
    std::string failure;
  };
  std::vector<Load> loads;
  for (const Row& row :
       pg::query<&Row::id, &Row::is_missing, &Row::state, &Row::done_scn, &Row::is_late, &Row::failure>(
           R"(SELECT * FROM jsonb_to_recordset($1::jsonb)
                  AS (load_id text, is_missing boolean, state text, done_scn pg_lsn, is_late boolean, failure text))",
           answer)) {
    loads.push_back(
        {row.id, row.is_missing, named<LoadState>(kLoadStateNames, row.state), row.done_scn, row.is_late, row.failure});
  }
  return loads;
}

std::vector<std::int64_t> parse_index_builds(const std::optional<std::string>& answer) {
  return pg::query_column<std::int64_t>("SELECT unnest($1::bigint[])", answer);
}

void note_snapshot(std::int32_t operation_id, Scn scn) {
  pg::execute(R"(UPDATE streams_catalog.operation SET scn = coalesce(scn, $2), copy_began = coalesce(copy_began, now())
                 WHERE operation_id = $1)",
              operation_id, scn);
}

std::int32_t reset_copy(std::int32_t operation_id, const TableToCopy& table, std::int64_t pages) {
  return pg::query_value<std::int32_t>(
      R"(SELECT streams_catalog.note_table(o, ($4, $2, $3, $6::oid[], $5, false))
         FROM streams_catalog.operation o WHERE operation_id = $1)",
      operation_id, table.schema, table.name, table.relation, pages, table.members);
}

void forget_copy(std::int32_t operation_id, const TableToCopy& table) {
  pg::execute("DELETE FROM streams_catalog.table_copy WHERE (operation_id, schema_name, object_name) = ($1, $2, $3)",
              operation_id, table.schema, table.name);
}

bool mark_copied(std::int32_t operation_id, const TableToCopy& table, Scn scn) {
  return pg::query_value<bool>(
      R"(UPDATE streams_catalog.table_copy SET status = 'DONE', scn = $4, waiting_for = NULL
         WHERE (operation_id, schema_name, object_name) = ($1, $2, $3) AND status IN ('PENDING', 'COPYING')
         RETURNING true)",
      operation_id, table.schema, table.name, scn);
}

void mark_all_copied(std::int32_t operation_id, Scn scn) {
  pg::execute("UPDATE streams_catalog.table_copy SET status = 'DONE', scn = $2 WHERE operation_id = $1", operation_id,
              scn);
}

void mark_failed(std::int32_t copy_id, const char* cause) {
  pg::execute("UPDATE streams_catalog.table_copy SET status = 'ERROR', error_message = $2 WHERE copy_id = $1", copy_id,
              cause);
}

void save_progress(std::int32_t copy_id, const CopyProgress& progress) {
  pg::execute(R"(UPDATE streams_catalog.table_copy
                 SET status = $2, rows_copied = $3, bytes_copied = $4, pages_copied = $5, pages = $6,
                     scn = CASE WHEN $2 IN ('COPYING', 'DONE') THEN $7 END, waiting_for = nullif($8, ''),
                     error_message = nullif($9, '')
                 WHERE copy_id = $1)",
              copy_id, kStatusNames.at(static_cast<std::size_t>(progress.status)), progress.rows, progress.bytes,
              progress.pages_read, progress.pages, progress.scn, progress.waiting_for, progress.error);
}

std::vector<Leaf> leaves_of(Oid table) {
  return pg::query<&Leaf::id, &Leaf::digest, &Leaf::pages>(
      R"(SELECT oid, streams_catalog.storage_digest(oid), relpages::bigint FROM streams_catalog.table_tree($1)
         WHERE relkind = 'r' ORDER BY oid)",
      table);
}

std::string storage_digest(Oid table) {
  return pg::query_value<std::string>("SELECT streams_catalog.storage_digest($1)", table);
}

void check_may_read(Oid role, Oid table) {
  pg::execute("SELECT streams_catalog.check_may_read($1::regrole, streams_catalog.scope_of($2))", role, table);
}

std::optional<std::set<std::int64_t>> configuration_rows(Oid role, Oid table) {
  if (pg::query_value<bool>("SELECT streams_catalog.configuration_filter($1) IS NULL", table)) return std::nullopt;
  const auto places =
      pg::query_column<std::int64_t>("SELECT streams_catalog.configuration_places($1::regrole, $2)", role, table);
  return std::set(places.begin(), places.end());
}

std::vector<std::string> source_trees(std::int32_t capture_id, const std::string& snapshot,
                                      std::span<const Oid> tables) {
  return pg::query_column<std::string>("SELECT streams_catalog.source_trees($1, $2, $3)", capture_id, snapshot, tables);
}

std::string facts_in(const std::string& tree) {
  return pg::query_value<std::string>("SELECT $1::json -> 'facts'", tree);
}

std::vector<SourceLeaf> source_leaves(const std::string& tree) {
  return pg::query<&SourceLeaf::id, &SourceLeaf::quoted_name, &SourceLeaf::pages, &SourceLeaf::filter,
                   &SourceLeaf::outline, &SourceLeaf::columns>(
      R"(SELECT id, format('%I.%I', schema_name, object_name), pages, filter, outline, columns
         FROM json_to_recordset($1::json -> 'leaves')
             AS (id oid, schema_name text, object_name text, pages bigint, filter text, outline text, columns text))",
      tree);
}

std::vector<SourceColumn> source_columns(const SourceLeaf& leaf) {
  return pg::query<&SourceColumn::name, &SourceColumn::type_schema, &SourceColumn::type_name,
                   &SourceColumn::type_modifier, &SourceColumn::is_generated>(
      R"(SELECT * FROM json_to_recordset($1::json)
             AS (name text, type_schema text, type_name text, type_modifier int, is_generated boolean))",
      leaf.columns);
}

// A slot's xmax follows only commits. After a rollback its xmin may be greater, which txid_snapshot would not read
// back.
std::string snapshot_holding(const std::string& snapshot) {
  return cat(joining(snapshot), R"(
      SELECT pg_export_snapshot(), CASE WHEN txid_snapshot_xmin(held) <= xmax THEN held::text
                                        ELSE format('%s:%1$s:', xmax) END
      FROM txid_current_snapshot() AS held, txid_snapshot_xmax(held) AS xmax)");
}

std::string unfinished_commits(const std::string& contents) {
  return cat(R"(SELECT txid_snapshot_xmax(now) < txid_snapshot_xmax(held)
                       OR EXISTS (SELECT FROM txid_snapshot_xip(now) AS id WHERE txid_visible_in_snapshot(id, held))
                FROM txid_current_snapshot() AS now, CAST()",
             literal(contents), " AS txid_snapshot) AS held");
}

// The catalogs show the snapshot's table, and the functions the present one. TRUNCATE and rewrites ignore snapshots.
std::string range_reading(const std::string& snapshot, const SourceLeaf& leaf, std::span<const format::Column> columns,
                          const std::string& clause) {
  std::string values;
  for (const format::Column& column : columns) values += cat(values.empty() ? "" : ", ", as_sent(column));
  return cat(joining(snapshot), "LOCK ONLY ", leaf.quoted_name, R"( IN ACCESS SHARE MODE NOWAIT;
      SELECT relfilenode = pg_relation_filenode(oid) AND (
          SELECT coalesce(string_agg(concat(attname, ' ', atttypid), ',' ORDER BY attnum), '') = )",
             literal(leaf.outline), R"(
                 AND bool_and((pg_identify_object_as_address(c.tableoid, c.oid, attnum)).object_names[3] = attname)
                     IS NOT FALSE
          FROM pg_attribute WHERE attrelid = c.oid AND attnum > 0 AND NOT attisdropped)
      FROM pg_class c WHERE oid = )",
             leaf.id, " AND oid = ", literal(leaf.quoted_name), "::regclass;", "COPY (SELECT ", values,
             " FROM (SELECT * FROM ONLY ", leaf.quoted_name, " ", clause,
             "\n) AS t) TO STDOUT (FORMAT binary); COMMIT");
}

std::string within_pages(std::int64_t first, std::int64_t end) {
  return cat("WHERE ctid >= '(", first, ",0)' AND ctid < '(", end, ",0)'");
}

std::string definitions_request(std::int32_t operation_id, const std::string& snapshot, const std::string& dump,
                                std::span<const TableToCopy> tables) {
  const Listing listed(tables);
  return pg::query_value<std::string>("SELECT streams_catalog.definitions_request($1, $2, $3, $4, $5, $6)",
                                      operation_id, snapshot, dump, listed.schemas, listed.names,
                                      std::span<const Oid>(listed.relations));
}

void note_sent_triggers(const std::string& request, const std::optional<std::string>& triggers) {
  if (triggers != "{}")
    pg::execute("SELECT streams_catalog.note_sent_triggers($1::json, $2::text[])", request, triggers);
}

std::string global_name() { return pg::query_value<std::string>("SELECT streams_catalog.global_name()"); }

std::string export_snapshot() { return pg::query_value<std::string>("SELECT pg_export_snapshot()"); }

std::string array_literal(const std::vector<std::string>& texts) {
  return pg::query_value<std::string>("SELECT $1", texts);
}

Oid link_to_here() { return pg::query_value<Oid>("SELECT streams_catalog.own_link('{}')"); }

Oid link_to_source(std::int32_t operation_id) {
  return pg::query_value<Oid>(
      "SELECT streams_catalog.own_link(options) FROM streams_catalog.operation WHERE operation_id = $1", operation_id);
}

std::vector<std::string> unwanted_tables(std::int32_t operation_id, const std::string& snapshot) {
  return pg::query_column<std::string>(
      R"sql(SELECT unnest(streams_catalog.ask_source(
             streams_catalog.source_in(options, $2),
             'SELECT ARRAY(SELECT streams_catalog.unwanted_tables(streams_catalog.scopes_from($1::jsonb)))',
             to_jsonb(streams_catalog.present_scopes($1))::text)::text[])
         FROM streams_catalog.operation WHERE operation_id = $1)sql",
      operation_id, snapshot);
}

std::string backend_activity(const std::string& application_name) {
  pg::execute("SELECT pg_stat_clear_snapshot()");
  return pg::query_value<std::string>(
      R"(SELECT max(CASE wait_event_type WHEN 'Client' THEN state_change ELSE clock_timestamp() END)::text
         FROM pg_stat_activity WHERE application_name = $1)",
      application_name);
}

std::vector<std::int32_t> stored_ranges(std::int32_t load_id) {
  return pg::query_column<std::int32_t>(
      "SELECT range_number FROM streams_catalog.loaded_range WHERE load_id = $1 AND range_number >= 0 ORDER BY 1",
      load_id);
}

std::string stored_range(std::int32_t load_id, std::int32_t number) {
  return pg::query_value<std::string>(
      "SELECT batches FROM streams_catalog.loaded_range WHERE (load_id, range_number) = ($1, $2)", load_id, number);
}

std::vector<HeldChange> take_held_changes(std::int32_t load_id, std::int32_t most) {
  return pg::query<&HeldChange::lane_id, &HeldChange::lane_start_scn, &HeldChange::commit_scn, &HeldChange::pack>(
      "SELECT * FROM streams_catalog.take_held_changes($1, $2)", load_id, most);
}

}  // namespace streams::setup::queries
