// Where every utility statement passes. All but DDL leave after a look at their node's type.
#include "pg/server.h"

#include "ddl/hooks.h"

#include "runtime/version.h"
#include "ddl/queries.h"
#include "ddl/journal.h"
#include "ddl/recording.h"
#include "ddl/warnings.h"
#include "ddl/table_events/table_watch.h"
#include "tag/session_tag.h"
#include "pg/snapshot.h"

namespace streams::ddl {
namespace {

using pg::as;

// The DDL that the statement runs, if any. EXPLAIN ANALYZE runs a CREATE TABLE AS without passing here again.
Node* ddl_in(Node* statement) {
  if (!IsA(statement, ExplainStmt)) {
    return can_travel(statement) || is_unreplicable(statement) || may_rebuild_indexes(statement) ? statement : nullptr;
  }
  Node* explained = as<Query>(as<ExplainStmt>(statement)->query)->utilityStmt;
  if (explained == nullptr || !IsA(explained, CreateTableAsStmt)) return nullptr;
  bool runs = false;
  for (DefElem* option : pg::items<DefElem>(as<ExplainStmt>(statement)->options)) {
    if (std::string_view(option->defname) == "analyze") runs = defGetBoolean(option);
  }
  return runs ? explained : nullptr;
}

bool may_record(ProcessUtilityContext context) {
  return context != PROCESS_UTILITY_SUBCOMMAND && !creating_extension && XLogLogicalInfoActive() && !XactReadOnly &&
         !IsInParallelMode() && !IsBinaryUpgrade;
}

std::string_view own_text_of(const PlannedStmt& statement, const char* text) {
  const char* start = text + std::max(statement.stmt_location, 0);
  const bool is_bounded = statement.stmt_location >= 0 && statement.stmt_len > 0;
  std::string_view own = is_bounded ? std::string_view(start, statement.stmt_len) : start;
  own.remove_prefix(std::min(own.find_first_not_of(" \t\r\n"), own.size()));
  return own;
}

template <typename Run>
void record_and_run(Node* command, const PlannedStmt& statement, const char* text, Run&& run) {
  std::optional<TableWatch> watch;
  std::optional<Recording> recording;
  pg::with_snapshot([&] {
    watch.emplace(command);
    recording.emplace(command, text, own_text_of(statement, text));
    watch->begin(text);
  });
  {
    std::optional<tag::Scope> script;
    if (recording->sends_script()) script.emplace(std::string(kScriptTag));
    pg::call(run);
  }
  pg::call([] { CommandCounterIncrement(); });
  pg::with_snapshot([&] {
    recording->finish();
    watch->finish();
  });
}

// Until the extension is updated, its catalog cannot record a statement, so only one that needs no record may run.
bool is_catalog_ready(Node* command, const char* text) {
  const std::optional<Failure> mismatch = runtime::version_mismatch();
  if (!mismatch) return true;
  bool needs_record = is_unreplicable(command);
  pg::with_snapshot([&] {
    if (can_travel(command)) needs_record = !std::ranges::all_of(subjects_of(command, text), &Subject::is_local);
  });
  if (needs_record) throw Failure(*mismatch);
  return false;
}

}  // namespace

void record_statement(const pg::UtilityCall& utility) {
  Node* command = ddl_in(utility.command());
  if (command == nullptr || !may_record(utility.context)) return utility.proceed();
  if (!pg::entry([&] { return queries::has_captures() && is_catalog_ready(command, utility.text); }))
    return utility.proceed();
  pg::entry([&] { record_and_run(command, *utility.statement, utility.text, [&] { utility.proceed(); }); });
}

}  // namespace streams::ddl
