#include "pg/server.h"

#include "ddl/queries.h"

#include "ddl/settings.h"
#include "ddl/subject.h"
#include "pg/catalog_access.h"
#include "tag/session_tag.h"

namespace streams::ddl::queries {
namespace {

template <typename Column, typename... Arguments>
Column value(pg::Sql sql, const Arguments&... arguments) {
  return pg::with_catalog_rights([&] { return pg::query_value<Column>(sql, arguments...); });
}

template <typename... Arguments>
std::vector<Oid> oids(pg::Sql sql, const Arguments&... arguments) {
  return pg::with_catalog_rights([&] { return pg::query_column<Oid>(sql, arguments...); });
}

template <auto... Members, typename... Arguments>
auto rows(pg::Sql sql, const Arguments&... arguments) {
  return pg::with_catalog_rights([&] { return pg::query<Members...>(sql, arguments...); });
}

template <typename... Arguments>
void run(pg::Sql sql, const Arguments&... arguments) {
  pg::with_catalog_rights([&] { pg::execute(sql, arguments...); });
}

bool is_captured(const Subject& subject, const char* kind, bool is_tagged) {
  if (subject.is_local) return false;
  std::vector<std::string> schemas;
  std::vector<std::string> names;
  for (const auto* list : {&subject.names, &subject.former_names}) {
    for (const format::TableName& name : *list) {
      schemas.push_back(name.schema);
      names.push_back(name.name);
    }
  }
  return value<bool>(pg::as_of_now("SELECT streams_catalog.may_be_captured($1, $2, $3, $4)"), kind, schemas, names,
                     is_tagged);
}

}  // namespace

// It is also asked of a catalog that awaits its update, and so knows of no downstream captures.
bool has_captures() {
  if (!OidIsValid(pg::call([] { return get_extension_oid("pg_streams", true); }))) return false;
  return value<bool>(
      pg::as_of_now(pg::has_own_table("downstream")
                        ? "SELECT EXISTS (TABLE streams_catalog.local_capture) OR EXISTS (TABLE streams_catalog.build)"
                        : "SELECT EXISTS (TABLE streams_catalog.capture) OR EXISTS (TABLE streams_catalog.build)"));
}

bool may_get_earlier_rules() {
  return value<bool>(pg::as_of_now(R"(SELECT EXISTS (TABLE streams_catalog.build)
                                             OR EXISTS (SELECT FROM streams_catalog.capture WHERE backdates_rules))"));
}

bool is_ddl_captured(const Subject& subject) { return is_captured(subject, "DDL", tag::is_set()); }

bool are_rows_captured(const Subject& subject) { return is_captured(subject, "DML", false); }

bool has_ddl_rules() {
  return value<bool>(pg::as_of_now(R"(SELECT EXISTS (
      SELECT FROM streams_catalog.capture_scope
      WHERE rule_type IS DISTINCT FROM 'DML' AND NOT is_negative AND (include_tagged_lcr OR NOT $1)))"),
                     tag::is_set());
}

std::vector<Oid> tables_using(const ObjectAddress& object) {
  return oids(pg::as_of_now("SELECT streams_catalog.tables_using($1, $2)"), object.classId, object.objectId);
}

std::vector<Oid> tables_using_type(Oid type) {
  return oids(pg::as_of_now("SELECT streams_catalog.tables_using_type($1)"), type);
}

std::vector<Oid> functions_named(const format::TableName& name) {
  return oids(pg::as_of_now(R"(SELECT p.oid FROM pg_proc p JOIN pg_namespace n ON n.oid = pronamespace
                               WHERE nspname = $1::name AND proname = $2::name)"),
              name.schema, name.name);
}

bool is_referred_to(std::span<const Oid> tables, const std::string& column) {
  return value<bool>(pg::as_of_now(R"(SELECT EXISTS (
      SELECT FROM pg_constraint JOIN pg_attribute ON attrelid = confrelid AND attnum = ANY (confkey)
      WHERE confrelid = ANY ($1) AND conrelid <> ALL ($1) AND attname = $2 AND pg_relation_size(conrelid) > 0))"),
                     tables, column);
}

bool may_act_locally(std::span<const Oid> functions) {
  return value<bool>(pg::as_of_now("SELECT streams_catalog.may_act_locally($1)"), functions);
}

std::int32_t process_waiting_for_us(std::span<const Oid> tables) {
  return value<std::int32_t>("SELECT streams_catalog.process_waiting_for_us($1)", tables);
}

void cancel_autovacuum(Oid table) { run("SELECT streams_catalog.cancel_autovacuum(ARRAY[$1])", table); }

bool has_foreign_tables() { return value<bool>(pg::as_of_now("SELECT EXISTS (TABLE pg_foreign_table)")); }

bool has_foreign_object(std::span<const Oid> catalogs, std::span<const Oid> objects) {
  return has_foreign_tables() && value<bool>(pg::as_of_now(R"(SELECT EXISTS (
      SELECT FROM streams_catalog.foreign_object JOIN unnest($1, $2) AS asked (class, object) USING (class, object)))"),
                                             catalogs, objects);
}

bool is_foreign_key(Oid table, const std::string& name) {
  return value<bool>(
      pg::as_of_now("SELECT contype = 'f' FROM pg_constraint WHERE conrelid = $1 AND conname = $2::name"), table, name);
}

std::string statement_access(Oid runner, std::span<const Oid> named_roles) {
  return value<std::string>(pg::as_of_now("SELECT streams_catalog.statement_access($1, $2)"), runner, named_roles);
}

std::string set_clause(const std::string& name, const std::string& setting) {
  return pg::with_catalog_rights([&] {
    pg::set_in_scope("standard_conforming_strings", "on");
    return pg::query_value<std::string>("SELECT streams_catalog.set_clause($1, $2)", name, setting);
  });
}

std::vector<NamedPart> named_parts(std::span<const Oid> relations, std::span<const Oid> constraints,
                                   std::span<const Oid> statistics) {
  return rows<&NamedPart::definition, &NamedPart::name, &NamedPart::renaming>(
      "SELECT * FROM streams_catalog.named_parts($1, $2, $3)", relations, constraints, statistics);
}

std::optional<std::string> partition_bound(Oid table) {
  return pg::with_catalog_rights([&] {
    print_exactly_in_scope();
    return pg::query_value<std::optional<std::string>>(
        "SELECT pg_get_expr(relpartbound, oid) FROM pg_class WHERE oid = $1", table);
  });
}

std::string column_fill(Oid table, const std::string& column, bool is_rewritten) {
  return value<std::string>(pg::as_of_now("SELECT coalesce(streams_catalog.column_fill($1, $2, $3), '{}')::text"),
                            table, column, is_rewritten);
}

std::vector<Oid> files_of_indexes_with_code() {
  return oids(pg::as_of_now("SELECT file FROM streams_catalog.index_with_code"));
}

std::vector<IndexWithCode> indexes_built_since(std::span<const Oid> tables, std::span<const Oid> older_files) {
  return rows<&IndexWithCode::name, &IndexWithCode::owner, &IndexWithCode::schema>(
      R"(SELECT id::regclass::text, owner, schema FROM streams_catalog.index_with_code
         WHERE table_id = ANY ($1) AND file <> ALL ($2))",
      tables, older_files);
}

std::string invalid_indexes(Oid table_or_any) {
  return value<std::string>(
      R"(SELECT ARRAY(SELECT indexrelid::regclass FROM pg_index JOIN pg_class ON oid = indexrelid
                      WHERE NOT indisvalid AND relkind = 'i' AND $1 IN (0, indrelid, pg_partition_root(indrelid))
                        AND NOT EXISTS (SELECT FROM pg_stat_progress_create_index WHERE relid = indrelid)))",
      table_or_any);
}

std::vector<ImpliedStatement> indexes_made_valid(Oid table, const std::string& before) {
  return rows<&ImpliedStatement::relation, &ImpliedStatement::text>(
      R"(SELECT indexrelid, regexp_replace(pg_get_indexdef(indexrelid), 'INDEX', 'INDEX IF NOT EXISTS')
         FROM unnest($2::text[]) AS name JOIN pg_index ON indexrelid = to_regclass(name) WHERE indisvalid)",
      table, before);
}

std::string clustered_indexes(Oid table) {
  return value<std::string>("SELECT ARRAY(SELECT indexrelid FROM pg_index WHERE indisclustered)", table);
}

std::vector<ImpliedStatement> indexes_made_clustered(Oid table, const std::string& before) {
  return rows<&ImpliedStatement::relation, &ImpliedStatement::text>(
      R"(SELECT indrelid, format('ALTER TABLE %s CLUSTER ON %I', indrelid::regclass, relname)
         FROM pg_index JOIN pg_class ON oid = indexrelid
         WHERE indisclustered AND indexrelid <> ALL ($2::oid[])
           AND (indrelid = $1 OR $1 IN (SELECT pg_partition_ancestors(indrelid))))",
      table, before);
}

std::string constraints(Oid table) {
  return value<std::string>("SELECT ARRAY(SELECT oid FROM pg_constraint WHERE conrelid = $1)", table);
}

std::vector<ImpliedStatement> added_checks(Oid table, const std::string& before) {
  return rows<&ImpliedStatement::relation, &ImpliedStatement::text>(
      R"(SELECT conrelid,
                format('ALTER TABLE %s ADD CONSTRAINT %I %s', conrelid::regclass, conname, pg_get_constraintdef(oid))
         FROM pg_constraint WHERE conrelid = $1 AND contype = 'c' AND oid <> ALL ($2::oid[]))",
      table, before);
}

std::string needed_identity(Oid table) {
  return value<std::string>("SELECT streams_catalog.needed_identity($1)", table);
}

void set_keyless(Oid table, bool is_keyless) {
  run(is_keyless ? "INSERT INTO streams_catalog.keyless_table VALUES ($1)"
                 : "DELETE FROM streams_catalog.keyless_table WHERE table_id = $1",
      table);
}

void forget_dropped_tables() { run("SELECT streams_catalog.forget_dropped_tables()"); }

void add_former_name(Oid table, const format::TableName& name) {
  run("INSERT INTO streams_catalog.former_name VALUES ($1, NULL, $2, $3)", table, name.schema, name.name);
}

void add_former_schema_name(Oid schema, const std::string& name) {
  run(R"(INSERT INTO streams_catalog.former_name
         SELECT NULL, $2, $2, ''
         UNION ALL
         SELECT oid, NULL, $2, relname FROM pg_class WHERE relnamespace = $1 AND relkind IN ('r', 'p'))",
      schema, name);
}

void follow_schema_rename(const std::string& name, const std::string& new_name) {
  run("UPDATE streams_catalog.former_name SET present_schema = $2 WHERE present_schema = $1", name, new_name);
}

void log_table_event(const format::Table& description) {
  run("SELECT streams_catalog.log_table_event($1)", pg::Bytes{description.encoded()});
}

void note_trigger_origin(Oid table, const std::string& trigger, bool is_received) {
  run("SELECT streams_catalog.note_trigger_origin($1, $2, $3)", table, trigger, is_received ? "RECEIVED" : "SENT");
}

void follow_trigger(Oid table, const std::string& trigger, const std::optional<std::string>& new_name) {
  run("SELECT streams_catalog.follow_trigger($1, $2, $3)", table, trigger, new_name);
}

bool can_become(Oid user, Oid role) { return value<bool>("SELECT streams_catalog.can_become($1, $2)", user, role); }

bool can_log_in(Oid role) { return value<bool>("SELECT rolcanlogin FROM pg_roles WHERE oid = $1", role); }

void set_superuser(Oid role, bool is_on) { run("SELECT streams_catalog.set_superuser($1::regrole, $2)", role, is_on); }

void make_roles(const std::string& access, Oid maker) {
  run("SELECT streams_catalog.make_roles($1::jsonb -> 'roles', $2::regrole)", access, maker);
}

void take_source_defaults(const std::string& access, Oid runner, std::span<const Oid> catalogs,
                          std::span<const Oid> objects) {
  run("SELECT streams_catalog.take_source_defaults($1::jsonb, $2::regrole, $3, $4)", access, runner, catalogs, objects);
}

void instantiate_new(const std::string& source_database, const format::TableName& name, Scn commit_scn) {
  run("SELECT streams_catalog.instantiate_new($1, $2, nullif($3, ''), $4 - 1)", source_database, name.schema, name.name,
      commit_scn);
}

void forget_instantiation(const std::string& source_database, const format::TableName& name) {
  run("SELECT streams_catalog.forget_instantiation($1, $2, $3)", source_database, name.schema, name.name);
}

void carry_instantiation(const std::string& source_database, const format::TableName& from,
                         const format::TableName& to) {
  run("SELECT streams_catalog.carry_instantiation($1, $2, nullif($3, ''), $4, nullif($5, ''))", source_database,
      from.schema, from.name, to.schema, to.name);
}

}  // namespace streams::ddl::queries
