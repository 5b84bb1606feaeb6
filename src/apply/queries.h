// The apply's SQL, but for the error queue's. Those functions that any user's backend can reach, through execute_lcr or
// a hook, take the catalog's rights by themselves.
#pragma once

#include "format/lcr.h"
#include "pg/datum.h"

namespace streams::apply::queries {

struct ApplyRow {
  Oid user = InvalidOid;
  std::string source_database;
  std::string tag;
  // Whether a capture here may take what the apply writes.
  bool may_be_captured = false;
  std::string instantiation_key;
  // These three are set for an apply over a link.
  std::string link_name;
  Oid server = InvalidOid;
  std::string object_name;
  // Of the group, if the apply is a member's.
  std::int32_t members = 0;
};

// Whether the apply writes to the table by its stamps.
bool is_stamped(std::int32_t apply_id, const format::TableName& table);
bool shares_writer_number(std::string_view source);

struct HandlerRow {
  // Empty for a DDL or precommit handler.
  std::string table_schema;
  std::string table_name;
  // INSERT, UPDATE, DELETE, TRUNCATE, DEFAULT, DDL or PRECOMMIT.
  std::string operation;
  std::string schema;
  std::string name;
  // The function's owner when the handler was set.
  Oid owner = InvalidOid;
  bool is_error_handler = false;
  bool assembles_lobs = false;
  // False if it was set for every apply, by a role that cannot become this one's user.
  bool may_run = false;
};

struct ComparedColumn {
  std::string name;
  bool on_update = false;
  bool on_delete = false;
};

struct ConflictColumn {
  std::string resolution_column;
  std::string method;
  std::string name;
};

// A row of dba_apply_conflicts. The values are JSON.
struct ResolvedConflict {
  std::int32_t apply_id;
  std::string_view source_database;
  format::Transaction transaction;
  format::TableName table;
  std::string_view method;
  std::string_view resolution_column;
  std::string_view winner;
  std::string_view key_values;
  std::string_view old_values;
  std::string_view new_values;
  std::string_view local_values;
};

struct Instantiation {
  // 0 for the table's own, 1 for its schema's and 2 for the global one.
  std::int32_t distance = 0;
  Scn scn = kNoScn;
};

struct LoadMatch {
  std::int32_t load_id = 0;
  // As in Instantiation.
  std::int32_t distance = 0;
};

// Somebody else who puts rows into a table.
struct OtherWriter {
  std::string cause;
  std::string prevention;
  // The text of an oid[]: the partitions that it writes to.
  std::string tables;
  // The condition of its rows; empty for any.
  std::string subset;
  std::vector<std::string> subset_columns;
};

struct EventHeading {
  // At the source.
  Oid table_id = InvalidOid;
  Scn statement_start = kNoScn;
};

// What the apply adds to a table event: see out_of_step.sql.
struct EventContext {
  std::int32_t apply_id;
  format::TableName subject;
  format::TableName written;
  Scn commit_scn;
  bool was_run;
  std::string former_standing;
};

struct TableBlock {
  // A queued transaction that blocks every row, as far as keys of this shape can tell.
  std::optional<std::int64_t> error_id;
  // Whether single rows are blocked.
  bool has_rows = false;
};

struct BlockedRow {
  // Among the hashes, from 1.
  std::uint64_t place = 0;
  std::int64_t error_id = 0;
};

// The transactions that commit after `follows` and up to `end_scn`.
struct ScnRange {
  Scn follows = kNoScn;
  Scn end_scn = kNoScn;
};

std::optional<ApplyRow> apply_row(std::int32_t apply_id);

// In order of precedence.
std::vector<HandlerRow> handlers(std::int32_t apply_id, Oid apply_user);

// The ids of those that call a function that is not IMMUTABLE.
std::vector<std::int32_t> rules_that_may_read(std::int32_t apply_id);

// A table's settings. These three need the catalog's rights.
std::vector<std::string> key_columns(const format::TableName& table);

std::vector<ComparedColumn> compared_columns(const format::TableName& table);
std::vector<ConflictColumn> conflict_columns(const format::TableName& table);

// Those of set_key_columns, or else of the table's best unique key. Empty if it has neither, or does not exist.
std::vector<std::string> local_key(const format::TableName& table);

// Returns the row's number. These two need the catalog's rights.
std::int64_t add_conflict(const ResolvedConflict& row);

void purge_conflicts(std::int64_t last_number);

// The nearest one. A schema's or the global SCN always governs DDL, but rows only if it is recursive.
std::optional<Instantiation> instantiation(std::int32_t apply_id, const format::TableName& name, bool is_ddl);

// Records the lane as the one that brings the table, unless another is. Returns the one on record.
std::int32_t claim_route(std::int32_t apply_id, const format::TableName& table, std::int32_t lane_id);
bool has_route(std::int32_t apply_id, const format::TableName& table, std::int32_t lane_id);

// The loads that hold back changes under this name.
std::vector<LoadMatch> loads_of(std::int32_t apply_id, const format::TableName& table, std::int32_t ignored_load);

bool is_loading(std::int32_t load_id);

// Whether the table's instantiation SCN is resync_table's, and so covers its rows but not its definition.
bool has_scn_of_resync(std::int32_t apply_id, const format::TableName& table);

// False if the load has ended.
bool hold_change(std::int32_t load_id, Scn commit_scn, std::int32_t lane_id, Scn lane_start_scn, std::string_view pack);

// Whether DDL is to run although the load holds its table's changes. The definition of a table that is out of step must
// keep up, or a new copy would not fit.
bool lets_ddl_pass(std::int32_t load_id);

// Whether changes that arrive under this name have a table here.
bool has_target(std::int32_t apply_id, const format::TableName& name);

EventHeading event_heading(const std::string& event);

// If the table has left its name or its parent, returns how it stood then.
std::string take_table_event(const std::string& event, const EventContext& context);

// The table's partitions that the source has detached and kept.
std::vector<Oid> detached_partitions(std::string_view source_database, Oid table);

std::vector<OtherWriter> other_writers(std::string_view source_database, Oid table, bool is_for_copy);

// Throws if an apply writes to the table.
void check_may_be_unlogged(Oid table);

// What the transactions in the error queue block: see row_hashes.h.
TableBlock block_on_table(std::int64_t table_hash, std::int64_t key_shape);

std::optional<BlockedRow> first_blocked_row(std::span<const std::int64_t> row_hashes);

// See early_commits.h.
std::vector<ScnRange> early_commits(std::int32_t apply_id, std::int32_t lane_id);

void add_early_commit(std::int32_t apply_id, std::int32_t lane_id, ScnRange range);
void erase_early_commits(std::int32_t apply_id, std::int32_t lane_id, Scn up_to);

// As the text of an xid8.
std::string next_transaction_id();

// Whether no transaction or snapshot is older than that ID.
bool is_horizon_past(const std::string& transaction_id);

}  // namespace streams::apply::queries
