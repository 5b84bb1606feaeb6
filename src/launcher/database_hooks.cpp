#include "pg/server.h"

#include <csignal>

#include "launcher/launcher.h"
#include "pg/compat.h"
#include "pg/identity.h"
#include "pg/lock.h"
#include "pg/query.h"
#include "runtime/announcements.h"
#include "runtime/registry.h"

namespace streams::launcher {
namespace {

using runtime::registry;

object_access_hook_type next_hook = nullptr;
ProcessUtility_hook_type next_utility_hook = nullptr;

// Returns whether there were any.
bool signal_workers_of(Oid database_id) {
  const pg::HeldLock lock(registry().lock);
  const runtime::DatabaseState* database = registry().find_database(database_id);
  if (database == nullptr) return false;
  bool has_any = database->manager_pid != 0;
  if (has_any) kill(database->manager_pid, SIGTERM);
  for (const runtime::WorkerState& worker : registry().workers()) {
    if (worker.database != database_id) continue;
    kill(worker.pid, SIGTERM);
    has_any = true;
  }
  return has_any;
}

// The registry knows neither a worker that has only just connected, nor the far end of a propagation, whose sender
// tries again. The server waits for their exit.
void signal_unregistered_in(Oid database) {
  pg::run_as(BOOTSTRAP_SUPERUSERID, [&] {
    pg::set_in_scope("search_path", pg::kFixedSearchPath);
    // The server would warn of a process that has left meanwhile.
    pg::set_in_scope("client_min_messages", "error");
    pg::execute("SELECT pg_stat_clear_snapshot()");
    pg::execute(
        R"(SELECT pg_terminate_backend(pid) FROM pg_stat_activity
           WHERE datid = $1 AND pid <> pg_backend_pid()
             AND (starts_with(backend_type, 'pg_streams ') OR starts_with(application_name, 'pg_streams receiver ')))",
        database);
  });
}

// The caller holds a lock that keeps new workers out. Once that is gone, the launcher brings them all back.
void stop_workers_of(Oid database) {
  const auto deadline = pg::Clock::now() + std::chrono::seconds(10);
  while (signal_workers_of(database) && pg::Clock::now() < deadline) pg::wait(pg::Milliseconds(5));
  signal_unregistered_in(database);
}

bool is_this_extension(Oid extension) {
  return extension == pg::call([] { return get_extension_oid("pg_streams", true); });
}

void on_object_access(ObjectAccessType access, Oid catalog, Oid object, int sub_object, void* argument) {
  if (next_hook != nullptr) next_hook(access, catalog, object, sub_object, argument);
  if (access != OAT_DROP && access != OAT_POST_ALTER) return;
  pg::entry([&] {
    if (access == OAT_DROP && catalog == DatabaseRelationId && object != MyDatabaseId) stop_workers_of(object);
    if (catalog == ExtensionRelationId && is_this_extension(object)) runtime::announce_at_commit();
  });
}

const char* option_value(List* options, std::string_view name) {
  for (int i = 0; i < list_length(options); ++i) {
    auto* option = static_cast<DefElem*>(list_nth(options, i));
    if (option->defname == name && option->arg != nullptr) return pg::call([&] { return defGetString(option); });
  }
  return nullptr;
}

// The database that a command copies, renames or moves; else null.
const char* database_needed_alone(const Node* command) {
  if (IsA(command, CreatedbStmt)) {
    return option_value(reinterpret_cast<const CreatedbStmt*>(command)->options, "template");
  }
  if (IsA(command, RenameStmt)) {
    const auto* rename = reinterpret_cast<const RenameStmt*>(command);
    return rename->renameType == OBJECT_DATABASE ? rename->subname : nullptr;
  }
  if (!IsA(command, AlterDatabaseStmt)) return nullptr;
  const auto* alter = reinterpret_cast<const AlterDatabaseStmt*>(command);
  return option_value(alter->options, "tablespace") != nullptr ? alter->dbname : nullptr;
}

// Returns whether the database has a configuration.
bool vacate(const char* name) {
  const Oid database = pg::call([&] { return get_database_oid(name, true); });
  if (!OidIsValid(database) || database == MyDatabaseId || IsTransactionBlock() ||
      !pg::call([&] { return pg::owns_database(database); })) {
    return false;
  }
  pg::call([&] { LockSharedObject(DatabaseRelationId, database, 0, ShareLock); });
  stop_workers_of(database);
  const pg::HeldLock lock(registry().lock);
  return registry().find_database(database) != nullptr;
}

bool drops_this_extension(const Node* command) {
  if (!IsA(command, DropStmt)) return false;
  const auto* drop = reinterpret_cast<const DropStmt*>(command);
  for (int i = 0; drop->removeType == OBJECT_EXTENSION && i < list_length(drop->objects); ++i) {
    if (std::string_view(static_cast<const String*>(list_nth(drop->objects, i))->sval) == "pg_streams") return true;
  }
  return false;
}

// A worker may wait for anything while it holds locks on the catalog. The next manager waits for the extension.
void vacate_extension() {
  const Oid extension = pg::call([] { return get_extension_oid("pg_streams", true); });
  if (!OidIsValid(extension) || !pg::call([] { return superuser() && !RecoveryInProgress(); })) return;
  pg::call([&] { LockDatabaseObject(ExtensionRelationId, extension, 0, AccessExclusiveLock); });
  stop_workers_of(MyDatabaseId);
}

// A manager has to look at the clone, to show its processes as disabled.
void visit_clone(const char* name) {
  pg::call([] { CommandCounterIncrement(); });
  const Oid clone = pg::call([&] { return get_database_oid(name, false); });
  runtime::announce_at_commit(clone);
}

void on_utility(PlannedStmt* statement, const char* text, bool is_read_only, ProcessUtilityContext context,
                ParamListInfo parameters, QueryEnvironment* environment, DestReceiver* receiver,
                QueryCompletion* completion) {
  const Node* command = statement->utilityStmt;
  const bool is_cloning = pg::entry([&] {
    if (drops_this_extension(command)) vacate_extension();
    const char* name = database_needed_alone(command);
    return name != nullptr && vacate(name) && IsA(command, CreatedbStmt);
  });
  (next_utility_hook != nullptr ? next_utility_hook : standard_ProcessUtility)(
      statement, text, is_read_only, context, parameters, environment, receiver, completion);
  if (is_cloning) pg::entry([&] { visit_clone(reinterpret_cast<const CreatedbStmt*>(command)->dbname); });
}

}  // namespace

void install_database_hooks() {
  next_hook = std::exchange(object_access_hook, on_object_access);
  next_utility_hook = std::exchange(ProcessUtility_hook, on_utility);
}

}  // namespace streams::launcher
