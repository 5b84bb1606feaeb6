#include "pg/server.h"

#include <csignal>

#include "launcher/launcher.h"
#include "pg/compat.h"
#include "pg/lock.h"
#include "runtime/announcements.h"
#include "runtime/registry.h"
#include "launcher/queries.h"

namespace streams::launcher {
namespace {

using runtime::registry;

// Returns whether there were any.
bool signal_workers_of(Oid database_id) {
  const pg::LockGuard lock(registry().lock);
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

// The caller holds a lock that keeps new workers out. Once that is gone, the launcher brings them all back.
void stop_workers_of(Oid database) {
  const auto deadline = pg::Clock::now() + std::chrono::seconds(10);
  while (signal_workers_of(database) && pg::Clock::now() < deadline) pg::wait(pg::Milliseconds(5));
  // The registry knows neither a worker that has only just connected, nor a receiver. The server waits for their exit.
  queries::terminate_our_backends(database);
}

bool is_this_extension(Oid extension) {
  return extension == pg::call([] { return get_extension_oid("pg_streams", true); });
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
bool stop_workers_in(const char* name) {
  const Oid database = pg::call([&] { return get_database_oid(name, true); });
  if (!OidIsValid(database) || database == MyDatabaseId || IsTransactionBlock() ||
      !pg::call([&] { return pg::owns_database(database); })) {
    return false;
  }
  pg::call([&] { LockSharedObject(DatabaseRelationId, database, 0, ShareLock); });
  stop_workers_of(database);
  const pg::LockGuard lock(registry().lock);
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
void stop_workers_of_extension() {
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

}  // namespace

void stop_workers_for_statement(const pg::UtilityCall& utility) {
  const Node* command = utility.command();
  const bool is_cloning = pg::entry([&] {
    if (drops_this_extension(command)) stop_workers_of_extension();
    const char* name = database_needed_alone(command);
    return name != nullptr && stop_workers_in(name) && IsA(command, CreatedbStmt);
  });
  utility.proceed();
  if (is_cloning) pg::entry([&] { visit_clone(reinterpret_cast<const CreatedbStmt*>(command)->dbname); });
}

void stop_workers_for_drop(ObjectAccessType access, Oid catalog, Oid object, int /*column*/, void* /*argument*/) {
  if (access != OAT_DROP && access != OAT_POST_ALTER) return;
  pg::entry([&] {
    if (access == OAT_DROP && catalog == DatabaseRelationId && object != MyDatabaseId) stop_workers_of(object);
    if (catalog == ExtensionRelationId && is_this_extension(object)) runtime::announce_at_commit();
  });
}

}  // namespace streams::launcher
