// The SQL of the one-call set-up. It reads and stores the states of operation.h, but never chooses one.
#pragma once

#include "format/lcr.h"
#include "setup/operation.h"
#include "pg/datum.h"

namespace streams::setup::queries {

// What the worker runs at the destination. Each may be repeated, since its answer can be lost. The first tags the
// connection, so that its writes do not travel on, and has its commits wait for a synchronous standby.
inline constexpr const char* kBeginSession =
    R"(SELECT streams.set_tag('\x00'), set_config('synchronous_commit', 'on', false))";
inline constexpr const char* kPing = "SELECT true";
inline constexpr const char* kAwaitStandbys = "SELECT streams_catalog.receiver_await_standbys()::text";
inline constexpr const char* kGlobalName = "SELECT streams_catalog.receiver_global_name()";
inline constexpr const char* kPrepare = "SELECT streams_catalog.receiver_prepare($1::jsonb)";
inline constexpr const char* kNoteRowVersions = "SELECT streams_catalog.receiver_note_row_versions($1::jsonb)";
inline constexpr const char* kBeginLoads = "SELECT streams_catalog.receiver_begin_loads($1::jsonb)";
inline constexpr const char* kDump = "SELECT streams_catalog.receiver_dump($1, $2, $3::text[])";
inline constexpr const char* kSendDefinitions = "SELECT streams_catalog.receiver_owe_definitions($1::jsonb)";
inline constexpr const char* kListNewTriggers = "SELECT streams_catalog.receiver_owed_triggers($1::jsonb)";
inline constexpr const char* kCreateDefinitions = "SELECT streams_catalog.receiver_create_definitions($1::jsonb)";
inline constexpr const char* kOpenLoad = "SELECT streams_catalog.receiver_open_load($1::int, $2::pg_lsn, $3::bool)";
inline constexpr const char* kLoadRange =
    "SELECT streams_catalog.receiver_load_range($1::int, $2::pg_lsn, $3::int, $4)";
inline constexpr const char* kLoadWhole = "SELECT streams_catalog.receiver_load_whole($1::int, $2::pg_lsn, $4)::text";
inline constexpr const char* kLoadFirstRange = R"(SELECT streams_catalog.receiver_open_load($1::int, $2::pg_lsn, false),
                                                        streams_catalog.receiver_load_range($1::int, $2::pg_lsn, 0, $4))";
inline constexpr const char* kListIndexBuilds =
    "SELECT streams_catalog.receiver_list_index_builds($1::int, $2::pg_lsn, $3::bigint)::text";
inline constexpr const char* kBuildIndex =
    "SELECT streams_catalog.receiver_build_index($1::int, $2::pg_lsn, $3::bigint)";
inline constexpr const char* kCloseLoad =
    "SELECT streams_catalog.receiver_close_load($1::int, $2::pg_lsn, $3::int)::text";
inline constexpr const char* kSumRows = "SELECT streams_catalog.receiver_sum_rows($1::int, $2::pg_lsn, $4)";
inline constexpr const char* kCloseRepair =
    "SELECT streams_catalog.receiver_close_repair($1::int, $2::pg_lsn, $3::int, $4)::text";
inline constexpr const char* kCountRepairs = "SELECT streams_catalog.receiver_count_repairs($1::jsonb)";
inline constexpr const char* kGiveUpLoad = "SELECT streams_catalog.receiver_give_up_load($1::int)";
inline constexpr const char* kSetUpWayBack = "SELECT streams_catalog.receiver_lead_back($1::jsonb, $2::boolean)";
inline constexpr const char* kFinish = "SELECT streams_catalog.receiver_finish($1::jsonb)";

// The processes whose rules a copy's rows pass at the source, and on whose behalf they are read.
struct Route {
  std::int32_t capture_id = 0;
  std::int32_t propagation_id = 0;
  std::string source_database;
  Oid owner = InvalidOid;
  bool is_downstream = false;
};

struct Preparation {
  // For kPrepare. Empty while an operation that copies nothing does not know where its stream starts.
  std::string request;
  // Set if nothing is to be copied: the SCN at which the user says that the tables are equal.
  std::optional<Scn> equal_at;
};

struct TableToCopy {
  std::string schema;
  std::string name;
  // Invalid if the name has lost its table.
  Oid relation = InvalidOid;
  // Whether it is new, or has lost partitions, since the operation's last snapshot.
  bool has_changed = false;
  // The OIDs of the table and its partitions, as an array's text.
  std::string members;
};

// An item of the answer to kBeginLoads.
struct Load {
  std::string id;
  // Whether the destination lacks the table.
  bool is_missing = false;
  LoadState state = LoadState::Loading;
  // None if the load was ended for a table that the source had lost.
  Scn done_scn = kNoScn;
  // Whether the apply may have written changes to the table that are newer than the snapshot.
  bool is_late = false;
  // Why it has failed just now.
  std::string failure;
};

struct WiderScope {
  // For kBeginLoads.
  std::string request;
  Scn scn = kNoScn;
};

struct CopyProgress {
  CopyStatus status;
  std::int64_t rows;
  std::int64_t bytes;
  std::int64_t pages_read;
  std::int64_t pages;
  Scn scn;
  std::string waiting_for;
  std::string error;
};

struct Leaf {
  Oid id = InvalidOid;
  // Changes whenever the table's storage or columns do.
  std::string digest;
  std::int64_t pages = 0;
};

// A leaf at a downstream capture's source.
struct SourceLeaf {
  Oid id = InvalidOid;
  std::string quoted_name;
  std::int64_t pages = 0;
  // The clause that picks the rows to copy, if not all.
  std::string filter;
  // The names and types of its columns, to tell whether they have changed.
  std::string outline;
  // For source_columns.
  std::string columns;
};

struct SourceColumn {
  std::string name;
  std::string type_schema;
  std::string type_name;
  std::int32_t type_modifier = -1;
  bool is_generated = false;
};

struct HeldChange {
  std::int32_t lane_id = 0;
  Scn lane_start_scn = kNoScn;
  Scn commit_scn = kNoScn;
  std::string pack;
};

// The worker's destination. All are empty once that has been removed.
Route route(std::int32_t worker_id);

// Invalid for this database.
std::optional<Oid> link_of(std::int32_t propagation_id);
bool has_connected(std::int32_t propagation_id);
void lock_destination(std::int32_t worker_id);
void set_waiting_for(std::int32_t worker_id, const std::string& awaited);

// Deletes the worker's process, unless an operation has been added meanwhile. Returns whether it did.
bool retire_worker(std::int32_t worker_id);

// Those that are not done, oldest first.
std::vector<Operation> open_operations(std::int32_t propagation_id);

// The steps of add_group_member, before a snapshot and at the end. They return what they wait for.
std::optional<std::string> prepare_join(std::int32_t operation_id);
std::optional<std::string> complete_join(std::int32_t operation_id);

void set_step(std::int32_t operation_id, Step step);

// What most calls at the destination take.
std::string operation_request(std::int32_t operation_id);

Preparation preparation(std::int32_t operation_id);

// Records the apply's name, and starts the propagation again if no other operation has yet to be prepared.
void note_prepared(std::int32_t propagation_id, const std::string& apply_name);

// Takes the answer to kCountRepairs.
void note_repairs(std::int32_t operation_id, const std::optional<std::string>& counts);
void start_following_sequences(std::int32_t operation_id);

// None unless the operation copies the whole database.
std::vector<Oid> large_objects_to_copy(std::int32_t operation_id);
void send_large_objects(const Route& route, std::span<const Oid> ids);
// Has the captures send their position at once.
void request_mark();

// What is awaited, in words; empty for nothing.
std::optional<std::string> start_point_blocker(std::int32_t capture_id);
std::optional<std::string> snapshot_blocker(const Route& route, TransactionId next_transaction, pg::Time since);
std::optional<std::string> way_back_blocker(const std::string& row_versions);

// These two run in the copy's snapshot, and take its CopySnapshot::exported_name.
std::vector<TableToCopy> tables_to_copy(std::int32_t operation_id, const std::string& snapshot);
std::string load_requests(std::int32_t operation_id, const std::string& snapshot, std::span<const TableToCopy> tables,
                          Scn scn);

// The operation's schemas, or its whole database.
std::vector<WiderScope> wider_scopes(std::int32_t operation_id);

std::vector<Load> parse_loads(const std::optional<std::string>& answer);
std::vector<std::int64_t> parse_index_builds(const std::optional<std::string>& answer);
void note_snapshot(std::int32_t operation_id, Scn scn);

// Starts the table's row of table_copy afresh, and returns its id.
std::int32_t reset_copy(std::int32_t operation_id, const TableToCopy& table, std::int64_t pages);

void forget_copy(std::int32_t operation_id, const TableToCopy& table);

// Returns whether the table's copy was still open.
bool mark_copied(std::int32_t operation_id, const TableToCopy& table, Scn scn);

void mark_all_copied(std::int32_t operation_id, Scn scn);
void mark_failed(std::int32_t copy_id, const char* cause);
void save_progress(std::int32_t copy_id, const CopyProgress& progress);

// Reading a table. Its leaves are itself, or its partitions that hold rows, with the planner's count of pages.
std::vector<Leaf> leaves_of(Oid table);

std::string storage_digest(Oid table);
void check_may_read(Oid role, Oid table);
// For an extension's configuration table: where the rows are that users have added, each as page * 65536 + offset.
std::optional<std::set<std::int64_t>> configuration_rows(Oid role, Oid table);

// Reading the tables of a downstream capture's source. A tree is JSON: see source_trees.sql.
std::vector<std::string> source_trees(std::int32_t capture_id, const std::string& snapshot,
                                      std::span<const Oid> tables);
std::string facts_in(const std::string& tree);
std::vector<SourceLeaf> source_leaves(const std::string& tree);
std::vector<SourceColumn> source_columns(const SourceLeaf& leaf);

// Statements for that source. The first takes over a slot's snapshot, and returns its new name and its contents.
std::string snapshot_holding(const std::string& snapshot);
// Returns whether a transaction that a snapshot counts as committed is still running.
std::string unfinished_commits(const std::string& contents);
// Returns whether the snapshot can still read the table as it was described, and then copies the rows.
std::string range_reading(const std::string& snapshot, const SourceLeaf& leaf, std::span<const format::Column> columns,
                          const std::string& clause);
std::string within_pages(std::int64_t first, std::int64_t end);

// For kSendDefinitions. It runs in the copy's snapshot.
std::string definitions_request(std::int32_t operation_id, const std::string& snapshot, const std::string& dump,
                                std::span<const TableToCopy> tables);

// `triggers` is the answer to kListNewTriggers.
void note_sent_triggers(const std::string& request, const std::optional<std::string>& triggers);

// Running pg_dump.
std::string global_name();

std::string export_snapshot();
std::string array_literal(const std::vector<std::string>& texts);

// The link that has this database's own name, if there is one.
Oid link_to_here();
// The link by which the operation logs in to its source, if the user named one.
Oid link_to_source(std::int32_t operation_id);

// As patterns for --exclude-table.
std::vector<std::string> unwanted_tables(std::int32_t operation_id, const std::string& snapshot);

// A value that changes whenever a backend with that name is at work or waits for a lock.
std::string backend_activity(const std::string& application_name);

// At the destination: the numbers of the ranges that wait to replace a table's rows, and one's pack.
std::vector<std::int32_t> stored_ranges(std::int32_t load_id);
std::string stored_range(std::int32_t load_id, std::int32_t number);

// At the destination: removes the oldest. They are all of one lane, and few enough to keep in memory.
std::vector<HeldChange> take_held_changes(std::int32_t load_id, std::int32_t most);

}  // namespace streams::setup::queries
