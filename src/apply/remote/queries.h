// The SQL of an apply over a link. Most of these ask its far end, in the transaction that is joined to this one.
#pragma once

#include "pg/server.h"

#include "ddl/queries.h"
#include "format/ddl_record.h"

namespace streams::apply::remote::queries {

// What describe_target takes: see far_tables.sql. Names are in this database's encoding, and not quoted.
struct TableRequest {
  std::span<const format::TableName> names;
  format::TableName source;
  std::vector<std::string> columns;
  std::vector<std::string> logged_columns;
};

struct ColumnFacts {
  // Among the source's columns, from 1.
  std::int32_t place = 0;
  std::string name;
  // The base type, quoted; and its bare name if it is built in.
  std::string type;
  std::string built_in_type;
  std::int32_t modifier = -1;
  // The operator that finds a value in an index; empty if none has the column.
  std::string equals;
  bool is_key = false;
  bool is_generated = false;
  // GENERATED ALWAYS AS IDENTITY.
  bool is_fixed = false;
  bool is_domain = false;
  bool is_array = false;
  bool is_bytewise = false;
  bool has_money = false;
};

struct TableFacts {
  Oid id = InvalidOid;
  Oid root = InvalidOid;
  // Among the request's names, from 1.
  std::int32_t place = 0;
  std::string digest;
  bool is_partitioned = false;
  std::string unlogged_key_column;
  bool is_key_unique = false;
  // Whether a write runs code that may read rows, and whether a trigger is among it.
  bool is_observed = false;
  bool has_triggers = false;
  // Whether its changes must keep their place among those of other such tables.
  bool keeps_order = false;
  bool allows_merging = false;
  bool has_independent_rows = false;
  bool numbers_rows = false;
  std::int32_t widest_index = 0;
  bool has_deferrable_index = false;
  std::vector<ColumnFacts> columns;
  // Whether a foreign key cascades its changes.
  bool acts_on_others = false;
  // The roots of the tables whose deletes delete its rows, and of those whose changes update them.
  std::vector<Oid> deleting_parents;
  std::vector<Oid> updating_parents;
};

// Throws if there is no such table, or changes cannot go there. With no columns, it is only for a TRUNCATE.
TableFacts describe_table(std::int32_t apply_id, const TableRequest& request);

// These statements are for JoinedTransaction::send. The first takes "id digest" for each table, joined by commas.
inline constexpr const char* kCheckDigests = "SELECT streams_catalog.check_target_digests($1)";
inline constexpr const char* kRecheck = "SELECT streams_catalog.recheck_written_rows()";
inline constexpr const char* kListWrittenRows = "SELECT streams_catalog.list_written_rows()";
inline constexpr const char* kWrittenRows = "pg_temp.written_row";
inline constexpr const char* kCountCascades = "SELECT streams_catalog.count_cascades()";
inline constexpr const char* kCheckCascades = "SELECT streams_catalog.check_cascades($1, $2)";
// Takes a table, a column, and ALWAYS or BY DEFAULT.
inline constexpr const char* kSetGenerated = "SELECT streams_catalog.set_generated($1, $2, $3)";
inline constexpr const char* kDatabaseName = "SELECT quote_ident(current_database())";

// What goes from the tables. An obstacle says why the source's rows cannot be told, and is mostly empty.
struct Removal {
  std::vector<std::string> tables;
  std::vector<std::string> conditions;
  std::vector<std::string> obstacles;
  bool is_for_copy = false;
  bool is_reload = false;
  bool restarts_identity = false;
};
void remove_rows(std::int32_t apply_id, const Removal& removal);

// Whether the function of that name in pg_catalog gives the same for the same arguments.
bool is_immutable_built_in(const std::string& name);

// Runs the texts with the record's role and these settings. Returns the parts that they made, if the record has names.
std::vector<ddl::queries::NamedPart> run_ddl(std::int32_t apply_id, const format::DdlRecord& record,
                                             const std::vector<std::string>& texts,
                                             const format::DdlRecord::Pairs& settings, bool may_be_absent);

// False if the error's execution has committed at the far end before.
bool take_receipt_for_error(std::int32_t apply_id, std::int64_t error_id);

// See position.h.
struct Positions {
  Scn far_scn = kNoScn;
  std::int64_t far_commit_time = 0;
  Scn own_scn = kNoScn;
  // The far end was set back, and this transaction has set the stream back to there.
  bool is_set_back = false;
};
// Throws if there is a gap.
Positions reconcile(std::int32_t apply_id, std::int32_t lane_id);
void save_own_position(std::int32_t apply_id, std::int32_t lane_id, Scn scn);
// Takes the schema, the lane and the position expected; then the new one, its commit time and the one here.
inline constexpr const char* kMovePosition = "SELECT streams_catalog.move_position($1, $2, $3, $4, $5, $6)";

}  // namespace streams::apply::remote::queries
