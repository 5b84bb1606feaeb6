#include "pg/server.h"

#include <csignal>

#include "launcher/launcher.h"
#include "pg/lock.h"
#include "runtime/announcements.h"
#include "runtime/registry.h"

namespace streams::launcher {
namespace {

using runtime::registry;

object_access_hook_type next_hook = nullptr;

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

// DROP DATABASE holds a lock that keeps new workers out. If it then fails, the launcher brings them all back.
void stop_workers_of(Oid database) {
  const auto deadline = pg::Clock::now() + std::chrono::seconds(10);
  while (signal_workers_of(database) && pg::Clock::now() < deadline) pg::wait(pg::Milliseconds(5));
}

bool is_this_extension(Oid extension) {
  return extension == pg::call([] { return get_extension_oid("pg_streams", true); });
}

void on_object_access(ObjectAccessType access, Oid catalog, Oid object, int sub_object, void* argument) {
  if (next_hook != nullptr) next_hook(access, catalog, object, sub_object, argument);
  if (access != OAT_DROP) return;
  pg::entry([&] {
    if (catalog == DatabaseRelationId && object != MyDatabaseId) stop_workers_of(object);
    if (catalog == ExtensionRelationId && is_this_extension(object)) runtime::announce_at_commit();
  });
}

}  // namespace

void install_drop_hook() { next_hook = std::exchange(object_access_hook, on_object_access); }

}  // namespace streams::launcher
