#include "pg/server.h"

#include "ddl/execution.h"

#include "ddl/adaptation.h"
#include "ddl/built_indexes.h"
#include "ddl/queries.h"
#include "ddl/chosen_names.h"
#include "ddl/grant_warnings.h"
#include "pg/settings.h"
#include "ddl/new_values.h"
#include "ddl/settings.h"
#include "ddl/subject.h"
#include "pg/names.h"
#include "pg/identity.h"
#include "ddl/created_objects.h"
#include "ddl/optional_objects.h"
#include "pg/subtransaction.h"
#include "tag/session_tag.h"

namespace streams::ddl {
namespace {

using pg::as;

constexpr const char* kHowToFix =
    "Make the change by hand. Then retry the transaction with apply_adm.execute_error and a user_procedure that "
    "returns NULL for this statement, or that rewrites its ddl_text.";

// The record of the statement that is being executed.
class RecordScope {
 public:
  explicit RecordScope(const format::DdlRecord& record) : outer_(std::exchange(innermost, &record)) {}
  RecordScope(const RecordScope&) = delete;
  RecordScope& operator=(const RecordScope&) = delete;
  ~RecordScope() { innermost = outer_; }

  static inline const format::DdlRecord* innermost = nullptr;

 private:
  const format::DdlRecord* outer_;
};

Oid role_for(const format::DdlRecord& record, Oid user) {
  const Oid role = pg::call([&] { return get_role_oid(record.role.c_str(), true); });
  const bool may_become = OidIsValid(role) && queries::can_become(user, role);
  const Oid chosen = may_become ? role : user;
  if (record.is_by_superuser || !pg::call([&] { return superuser_arg(chosen); })) return chosen;
  throw Failure(sqlstate::kInsufficientPrivilege,
                cat(record.command_type, " would run as a superuser: role ", record.role, " is none at the source, ",
                    OidIsValid(role) ? "but is one here" : "and does not exist here"),
                "Make it an ordinary role here, or choose an apply user that is no superuser. Then retry the "
                "transaction with apply_adm.execute_error.");
}

// Whether the role stands in for one that is a superuser at the source: see set_superuser in access.sql.
bool needs_superuser_rights(const format::DdlRecord& record, Oid role, Oid user) {
  return record.is_by_superuser && pg::call([&] { return superuser_arg(user) && !superuser_arg(role); }) &&
         !queries::can_log_in(role);
}

RawStmt* parse(const std::string& text) {
  const List* statements = pg::call([&] { return raw_parser(text.c_str(), RAW_PARSE_DEFAULT); });
  RawStmt* statement = list_length(statements) == 1 ? as<RawStmt>(linitial(statements)) : nullptr;
  if (statement != nullptr && IsA(statement->stmt, ExplainStmt))
    statement->stmt = as<ExplainStmt>(statement->stmt)->query;
  if (statement == nullptr || !can_travel(statement->stmt)) {
    throw Failure(sqlstate::kFeatureNotSupported, "ddl_text is not one statement of a kind that is replicated");
  }
  return statement;
}

// The text's names are looked up again here, where the same search_path may lead elsewhere.
void check_subjects(const Statement& statement, Node* command) {
  const format::DdlRecord& record = statement.record;
  for (const Subject& subject : subjects_of(command, record.text.c_str())) {
    if (subject.is_local) {
      throw Failure(
          sqlstate::kInsufficientPrivilege,
          cat("DDL cannot be applied to an object that is temporary, or belongs to the system or to pg_streams"));
    }
    if (record.is_users_text || subject.names.front() == statement.names.front()) continue;
    const std::string& schema = statement.names.front().schema;
    if (record.is_from_helper && (schema.empty() || subject.names.front().schema.empty() ||
                                  subject.names.front().schema == schema || IsA(command, AlterObjectSchemaStmt))) {
      continue;
    }
    throw Failure(sqlstate::kWrongObjectType,
                  cat(record.command_type, " was about ", label_of(statement.names.front()),
                      " at the source, but here its text means ", label_of(subject.names.front())),
                  kHowToFix);
  }
}

RawStmt* prepare(const Statement& statement) {
  RawStmt* parsed = parse_replayable(statement);
  pg::call([&] { name_own_database(parsed->stmt); });
  check_subjects(statement, parsed->stmt);
  return parsed;
}

void run(RawStmt* statement, const char* text, ProcessUtilityContext context) {
  const List* queries = pg_analyze_and_rewrite_fixedparams(statement, text, nullptr, 0, nullptr);
  for (PlannedStmt* plan : pg::items<PlannedStmt>(pg_plan_queries(const_cast<List*>(queries), text, 0, nullptr))) {
    PushCopiedSnapshot(GetTransactionSnapshot());
    UpdateActiveSnapshotCommandId();
    ProcessUtility(plan, text, false, context, nullptr, nullptr, None_Receiver, nullptr);
    PopActiveSnapshot();
    CommandCounterIncrement();
  }
}

void join_drop(Node* first, Node* next) {
  if (!IsA(first, DropStmt) || !IsA(next, DropStmt) ||
      as<DropStmt>(first)->removeType != as<DropStmt>(next)->removeType) {
    throw damaged_batch("a DROP has the text of another statement");
  }
  DropStmt& joined = *as<DropStmt>(first);
  joined.missing_ok = joined.missing_ok || as<DropStmt>(next)->missing_ok;
  joined.objects = pg::call([&] { return list_concat(joined.objects, as<DropStmt>(next)->objects); });
}

void rename_as_at_source(const std::string& text) {
  RawStmt* statement = parse(text);
  try {
    pg::call([&] { run(statement, text.c_str(), PROCESS_UTILITY_QUERY); });
  } catch (const pg::ServerError& error) {
    if (error.data->sqlerrcode != ERRCODE_DUPLICATE_TABLE && error.data->sqlerrcode != ERRCODE_DUPLICATE_OBJECT) throw;
    throw Failure(error.sqlstate, cat("a name that the source chose is taken here: ", error.message),
                  "Rename or drop this database's object, and retry the transaction with apply_adm.execute_error.");
  }
}

void run_adapted(RawStmt* parsed, const format::DdlRecord& record) {
  const RecordScope scope(record);
  const ChosenNames names(parsed->stmt);
  const BuiltIndexes indexes(parsed->stmt);
  std::optional<DefaultPathScope> path;
  if (IsA(parsed->stmt, CreateExtensionStmt) || IsA(parsed->stmt, AlterExtensionStmt)) path.emplace();
  // A warning that is sent nowhere is not raised at all.
  if (log_min_messages > WARNING) pg::set_in_scope("log_min_messages", "warning");
  const GrantWarnings warnings;
  pg::call([&] {
    RawStmt* sequel = makeNode(RawStmt);
    sequel->stmt = adapt(parsed->stmt, record);
    run(parsed, record.text.c_str(), PROCESS_UTILITY_QUERY);
    if (sequel->stmt != nullptr) run(sequel, record.text.c_str(), PROCESS_UTILITY_SUBCOMMAND);
  });
  if (IsA(parsed->stmt, GrantStmt) && warnings.any() && !record.has_warned) {
    throw Failure(
        sqlstate::kInsufficientPrivilege,
        cat(record.command_type,
            " does less here than at the source, since its role lacks the rights of the object's owner"),
        "Give the object the owner that it has at the source, and retry the transaction with apply_adm.execute_error.");
  }
  if (IsA(parsed->stmt, AlterTableStmt)) refuse_to_lose_data(*as<AlterTableStmt>(parsed->stmt), record);
  indexes.rebuild();
  if (record.is_users_text) return;
  for (const std::string& text : names.renames_to(record.chosen_names)) rename_as_at_source(text);
}

void run_unless_absent(const Statement& statement) {
  const format::DdlRecord& record = statement.record;
  const std::optional<Failure> failure = pg::in_subtransaction([&] { run_adapted(prepare(statement), record); });
  if (!failure) return;
  if (!is_absence(*failure, parse(record.text)->stmt)) throw Failure(*failure);
  tag::before_write();
  pg::report(LOG, cat(record.command_type, " is passed over, since its object was left out here: ", failure->message));
}

}  // namespace

const format::DdlRecord* record_being_executed(const char* text) {
  const format::DdlRecord* record = RecordScope::innermost;
  return record != nullptr && record->text.c_str() == text ? record : nullptr;
}

Statement::Statement(const format::Change& change)
    : record(format::ddl_record_of(change)),
      names(pg::local_lineage(*change.table)),
      is_transformed(format::is_marked_transformed(change)) {
  const int encoding = pg::encoding_of(*change.table);
  record.for_each_string([&](std::string& text) {
    text =
        std::string(pg::call([&] { return pg_any_to_server(text.c_str(), static_cast<int>(text.size()), encoding); }));
  });
}

bool Statement::can_join(const Statement& earlier) const {
  return record.is_part_of_drop && !record.is_users_text && !earlier.record.is_users_text &&
         record.command_type == earlier.record.command_type && record.role == earlier.record.role &&
         record.text.ends_with(" CASCADE") == earlier.record.text.ends_with(" CASCADE") &&
         record.settings == earlier.record.settings;
}

void refuse_inexact(const Statement& statement, std::string_view cause) {
  throw Failure(sqlstate::kFeatureNotSupported,
                cat(statement.record.command_type, " on ", label_of(statement.names.front()),
                    " cannot be replayed exactly: ", cause),
                cat(kHowToFix, " If it gave rows new values, then call streams_adm.resync_table."));
}

RawStmt* parse_replayable(const Statement& statement) {
  if (statement.is_transformed) {
    throw Failure(sqlstate::kFeatureNotSupported,
                  cat(statement.record.command_type, " on ", label_of(statement.names.front()),
                      " is not applied, since a rule transforms its rows, and its names may mean something else here"),
                  kHowToFix);
  }
  if (statement.record.precedes_its_rule && !statement.record.is_users_text) {
    throw Failure(sqlstate::kNotReady,
                  cat(statement.record.command_type, " on ", label_of(statement.names.front()),
                      " is not applied: it ran before the source had a DDL rule for it, so its values were not kept"),
                  kHowToFix);
  }
  if (statement.record.refusal && !statement.record.is_users_text) refuse_inexact(statement, *statement.record.refusal);
  return parse(statement.record.text);
}

void execute(std::span<const Statement> statements, Oid user) {
  const format::DdlRecord& record = statements.front().record;
  if (record.access) queries::make_roles(*record.access, user);
  const Oid role = role_for(record, user);
  const bool is_raised = needs_superuser_rights(record, role, user);
  if (is_raised) queries::set_superuser(role, true);
  const CreatedObjects created;
  // An extension's script may use temporary tables, which a restricted operation forbids. A superuser's script can run
  // unrestricted, since nobody can gain rights from it.
  const bool is_trusted = record.object_type == "EXTENSION" && pg::call([&] { return superuser_arg(role); });
  const auto run_all = [&] {
    adopt_settings(record);
    const SourceClock clock(record);
    // A DROP says IF EXISTS instead.
    if (record.is_optional && !record.command_type.starts_with("DROP")) return run_unless_absent(statements.front());
    RawStmt* parsed = prepare(statements.front());
    for (const Statement& next : statements.subspan(1)) join_drop(parsed->stmt, prepare(next)->stmt);
    run_adapted(parsed, record);
  };
  pg::run_as(role, run_all, is_trusted ? pg::RoleScope::Kind::Unrestricted : pg::RoleScope::Kind::Restricted);
  if (record.access && !created.objects.empty())
    queries::take_source_defaults(*record.access, role, created.catalogs, created.objects);
  if (is_raised) queries::set_superuser(role, false);
}

void update_instantiations(const Statement& statement, const std::string& source_database, Scn commit_scn) {
  const format::DdlRecord& record = statement.record;
  const format::TableName& object = record.object;
  // A partition goes by its parent's SCN.
  const bool is_new =
      record.command_type == "CREATE SCHEMA" || (record.command_type == "CREATE TABLE" && statement.names.size() == 1);
  if (is_new) {
    queries::instantiate_new(source_database, object, commit_scn);
  } else if (record.command_type == "DROP TABLE") {
    queries::forget_instantiation(source_database, object);
  }
  if (record.new_name.schema.empty()) return;
  for (const format::TableName& name : statement.names)
    queries::carry_instantiation(source_database, name, record.new_name);
}

}  // namespace streams::ddl
