// The SQL of downstream captures: first what they run at the source, then what they ask of this database.
#pragma once

#include "pg/server.h"

#include <optional>
#include <string>
#include <vector>

#include "format/lcr.h"
#include "pg/datum.h"

namespace streams::capture::downstream::queries {

inline constexpr const char* kSetUpPublication = "SELECT streams_catalog.set_up_publication($1, $2::boolean)";
inline constexpr const char* kSetUpHelper = "SELECT streams_catalog.set_up_helper($1, $2::jsonb, $3)";
inline constexpr const char* kPublishTables = "SELECT streams_catalog.publish_tables($1, $2::jsonb, $3::jsonb)";
inline constexpr const char* kPublishedFacts = "SELECT streams_catalog.published_facts($1, $2::jsonb, $3::text[])";
inline constexpr const char* kTablesVersion = "SELECT streams_catalog.tables_version()";
inline constexpr const char* kWriteMark = "SELECT streams_catalog.write_mark()";
inline constexpr const char* kNextTransaction = "SELECT txid_current()";
inline constexpr const char* kOlderTransaction = "SELECT streams_catalog.transaction_older_than($1::bigint)";
inline constexpr const char* kReadSequences = "SELECT streams_catalog.read_sequences($1::jsonb, may_wait => false)";
// The connection's own lc_monetary is C.
inline constexpr const char* kMoneyDigits =
    "SELECT scale(amount::money::numeric) FROM (SELECT 1, set_config(name, reset_val, true) FROM pg_settings"
    " WHERE name = 'lc_monetary' OFFSET 0) AS own (amount)";
// Lets a standby's slot find its start at once. Without the right to call it, that takes up to 15 s.
inline constexpr const char* kLogStandbySnapshot = "SELECT pg_log_standby_snapshot()";
// A standby runs these too. Not every version has every column.
inline constexpr const char* kServerState = R"(
    SELECT pg_is_in_recovery(), (extract(epoch FROM pg_postmaster_start_time()) * 1000000)::bigint,
           CASE WHEN pg_is_in_recovery() THEN pg_last_wal_replay_lsn() ELSE pg_current_wal_flush_lsn() END,
           database = current_database() AND plugin = 'pgoutput', confirmed_flush_lsn, restart_lsn, active_pid,
           restart_lsn IS NULL OR to_jsonb(slot) @> '{"wal_status": "lost"}' OR to_jsonb(slot) @> '{"conflicting": true}'
               OR to_jsonb(slot) ->> 'invalidation_reason' IS NOT NULL,
           (SELECT wait_event_type IN ('Client', 'Activity') FROM pg_stat_activity WHERE pid = active_pid)
    FROM (SELECT) AS server LEFT JOIN pg_replication_slots AS slot ON slot_name = $1)";
inline constexpr const char* kEndSender =
    "SELECT pg_terminate_backend(active_pid) FROM pg_replication_slots WHERE slot_name = $1 AND active";
inline constexpr const char* kDropSlot =
    "SELECT pg_drop_replication_slot(slot_name) FROM pg_replication_slots WHERE slot_name = $1";

struct Downstream {
  Oid server = InvalidOid;
  // The same, unless that is a standby.
  Oid primary_server = InvalidOid;
  std::string object_name;
  std::string source_database;
  bool needs_text = false;
};

// The last transaction with a change, of those up to `until`, that the server with this start has sent.
struct Witness {
  std::int64_t server_start = 0;
  Scn scn = kNoScn;
  // Zero for one that was streamed, since it may have had no change left at its commit.
  std::int64_t commit_time = 0;
  Scn until = kNoScn;
};

// It waits for a transaction that is dropping the capture. Empty if that has happened.
std::optional<Downstream> downstream(std::int32_t capture_id);
void forget_primary(std::int32_t capture_id);
void require_text(std::int32_t capture_id);
void forget_source_tables(std::int32_t capture_id);
Witness witness(std::int32_t capture_id);
void store_witness(std::int32_t capture_id, const Witness& witness);

// Inspection. `wanted` and all facts are JSON.
struct Plan {
  std::string wanted;
  bool is_published = false;
  bool needs_inspection = false;
  bool has_ddl = false;
};

struct PublishingStep {
  bool has_changed = false;
  bool has_kept = false;
  std::string busy;
  std::string trouble;
};

Plan plan(std::int32_t capture_id);
std::string helper_script(const std::string& name, int major_version);
std::string places_at(std::int32_t capture_id, Scn scn);
PublishingStep parse_step(const std::optional<std::string>& answer);
std::string known_memberships(std::int32_t capture_id);
// Empty if there is none.
std::string new_memberships(std::int32_t capture_id, const std::string& facts);
bool record_inspection(std::int32_t capture_id, Scn scn, const std::string& facts, bool is_complete,
                       const std::string& wanted);
void require_inspection(std::int32_t capture_id);
void note_obstacles(std::int32_t capture_id, const std::string& awaited, const std::string& trouble);
void note_synced(std::int32_t capture_id, Scn scn, pg::Time time);

// The facts of tables.
struct Facts {
  Oid id = InvalidOid;
  // Empty for a table that is gone.
  std::string json;
  std::string schema;
  std::string name;
  Oid parent = InvalidOid;
  Scn captured_from = kNoScn;
  // Schema and name in turns.
  std::vector<std::string> former_names;
  std::string bound;
  std::string condition;
  std::vector<std::string> condition_columns;
  bool has_own_key = false;
  bool has_unvalidated = false;
  bool is_partitioned = false;
  std::int32_t partitions = 0;
  bool has_gaps = false;
  std::vector<std::string> indexes;
};

// The id of the facts that hold the former names of schemas: see former_names.sql.
inline constexpr Oid kSchemaFacts = NamespaceRelationId;

struct Event {
  std::string json;
  std::string kind;
  std::string column;
  // The literal that a new column has in the older rows; empty for NULL.
  std::string backfill;
};

// An object of facts by OID: those in force at the SCN, and those that an inspection found there.
std::string facts_at(std::int32_t capture_id, Scn scn);
std::string inspected_facts(std::int32_t capture_id, Scn scn);
std::vector<Scn> inspections_after(std::int32_t capture_id, Scn scn);
std::vector<Facts> parse_facts(const std::string& facts_by_id);
Facts next_facts(std::int32_t capture_id, const Facts* schemas, const Facts* before, const Facts& after, Scn scn,
                 const std::vector<std::string>& former_names);
// With an empty new name, the schema has been dropped.
Facts next_schema_facts(const Facts* schemas, const std::string& old_name, const std::string& new_name);
std::vector<format::TableName> names_in_former_schemas(const Facts* schemas, const format::TableName& name);
std::vector<Event> events_between(const Facts* before, const Facts& after, Scn scn);
void store_facts(std::int32_t capture_id, Scn scn, const Facts& facts);
void prune_source_tables(std::int32_t capture_id, Scn confirmed);

// The helper's entries.
struct Entry {
  std::string tag;
  std::int32_t ordinal = 0;
  std::optional<std::string> query;
  std::optional<std::string> context;
  std::string role;
  std::string logon_user;
  bool is_by_superuser = false;
  std::vector<std::string> schemas;
  std::optional<std::string> access;
  pg::Time transaction_time{};
  pg::Time statement_time{};
  // Name and value in turns.
  std::vector<std::string> settings;
  std::string creation;
  // The new table whose rows are about to be deleted and inserted again, so that they are sent.
  Oid refilled = InvalidOid;
  std::string failure;
  std::string tables;
};

struct Object {
  std::string type;
  std::string identity;
  Oid id = InvalidOid;
  std::string schema;
  std::string name;
  Oid relation = InvalidOid;
  std::string relation_name;
};

Entry parse_entry(const std::string& json);
// The list under the entry's key.
std::vector<Object> parse_objects(const std::string& json, const char* key);
// One of the scopes for which the capture takes DDL.
format::TableName some_ddl_scope(std::int32_t capture_id);
// Whether the built-in functions of that name always give the same result for the same arguments.
bool is_immutable_function(const std::string& name);

// Control messages.
struct SequenceJob {
  std::int32_t sender_id = 0;
  // For kReadSequences.
  std::string request;
};

// The heartbeat's payload, if one is due.
std::optional<std::string> take_due_beat(std::int32_t capture_id);
std::vector<SequenceJob> sequence_jobs(std::int32_t capture_id, bool only_due);
// The payloads for those of the values that have changed.
std::vector<std::string> sequence_messages(std::int32_t sender_id, const std::optional<std::string>& values);

}  // namespace streams::capture::downstream::queries
