// What the code for DDL asks of streams_catalog and the system catalogs. It runs in any user's backend, so each
// function takes the catalog's rights by itself. Those that decide what is captured answer as of now, whatever the
// transaction's snapshot.
#pragma once

#include "format/lcr.h"
#include "pg/datum.h"

namespace streams::ddl {
struct Subject;
}  // namespace streams::ddl

namespace streams::ddl::queries {

// An index, a sequence or a constraint that a statement has made.
struct NamedPart {
  std::string definition;
  std::string name;
  // A statement that lacks only the new name.
  std::string renaming;
};

struct IndexWithCode {
  std::string name;
  Oid owner = InvalidOid;
  Oid schema = InvalidOid;
};

struct ImpliedStatement {
  Oid relation = InvalidOid;
  std::string text;
};

// A build counts, since a capture can be made from it.
bool has_captures();

// Whether a rule that is added later may apply to what happens now.
bool may_get_earlier_rules();

// A rule with a condition counts as if it might choose anything that it covers.
bool is_ddl_captured(const Subject& subject);

bool are_rows_captured(const Subject& subject);
bool has_ddl_rules();

// Who uses an object.
std::vector<Oid> tables_using(const ObjectAddress& object);

std::vector<Oid> tables_using_type(Oid type);
std::vector<Oid> functions_named(const format::TableName& name);

// Whether a foreign key of another table, which has rows, refers to the column of these.
bool is_referred_to(std::span<const Oid> tables, const std::string& column);

// Whether one of the functions may write, or read what only this connection has.
bool may_act_locally(std::span<const Oid> functions);

// The process that waits for this one and keeps it from the tables; zero if there is none.
std::int32_t process_waiting_for_us(std::span<const Oid> tables);

void cancel_autovacuum(Oid table);

// See optional_objects.h.
bool has_foreign_tables();
bool has_foreign_object(std::span<const Oid> catalogs, std::span<const Oid> objects);
bool is_foreign_key(Oid table, const std::string& name);

// For a DdlRecord.
std::string statement_access(Oid runner, std::span<const Oid> named_roles);
// "SET name TO value", for ALTER DATABASE or ALTER ROLE.
std::string set_clause(const std::string& name, const std::string& setting);

// What a statement has made or changed.
std::vector<NamedPart> named_parts(std::span<const Oid> relations, std::span<const Oid> constraints,
                                   std::span<const Oid> statistics);

std::optional<std::string> partition_bound(Oid table);

// What a new column holds in the existing rows, as JSON.
std::string column_fill(Oid table, const std::string& column, bool is_rewritten);

// The files of all indexes that call a user's function; and those of the tables' such indexes that have another now.
std::vector<Oid> files_of_indexes_with_code();

std::vector<IndexWithCode> indexes_built_since(std::span<const Oid> tables, std::span<const Oid> older_files);

// Three pairs for ImpliedStatements. The first of each runs before a statement and gives the text of an array, which
// the second takes after it. Indexes go by name, since REINDEX CONCURRENTLY gives one another OID.
std::string invalid_indexes(Oid table_or_any);

std::vector<ImpliedStatement> indexes_made_valid(Oid table, const std::string& before);
std::string clustered_indexes(Oid table);
std::vector<ImpliedStatement> indexes_made_clustered(Oid table, const std::string& before);
std::string constraints(Oid table);
std::vector<ImpliedStatement> added_checks(Oid table, const std::string& before);

// The REPLICA IDENTITY that a captured table must be given; empty if it has a usable one.
std::string needed_identity(Oid table);

// Whether we chose REPLICA IDENTITY FULL for the table, and so may take it back once it has a key.
void set_keyless(Oid table, bool is_keyless);

void forget_dropped_tables();

// See former_names.h.
void add_former_name(Oid table, const format::TableName& name);

// Its tables keep their whole names too, since a table rule must find one that is renamed later.
void add_former_schema_name(Oid schema, const std::string& name);

// For every rename of a schema, replicated or not, since its former names are kept under its present one.
void follow_schema_rename(const std::string& name, const std::string& new_name);

void log_table_event(const format::Table& description);

// An event trigger has no table. A trigger that was dropped has no new name.
void note_trigger_origin(Oid table, const std::string& trigger, bool is_received);

void follow_trigger(Oid table, const std::string& trigger, const std::optional<std::string>& new_name);

// At the destination. A name with an empty object stands for a schema.
bool can_become(Oid user, Oid role);
bool can_log_in(Oid role);
void set_superuser(Oid role, bool is_on);
void make_roles(const std::string& access, Oid maker);
void take_source_defaults(const std::string& access, Oid runner, std::span<const Oid> catalogs,
                          std::span<const Oid> objects);

void instantiate_new(const std::string& source_database, const format::TableName& name, Scn commit_scn);
void forget_instantiation(const std::string& source_database, const format::TableName& name);
void carry_instantiation(const std::string& source_database, const format::TableName& from,
                         const format::TableName& to);

}  // namespace streams::ddl::queries
