// What the server does when it loads the library: settings, shared memory, hooks and the launcher.
//
// A background worker is bound to one database, and a server may have many. So the launcher (launcher.cpp) starts a
// manager in each database that has a configuration, and the manager (manager.cpp) starts that database's workers.
// Neither keeps any state that it could not read again from the catalogs after a crash.
#include "pg/server.h"

#include "apply/table/unlogged_tables.h"
#include "ddl/hooks.h"
#include "launcher/launcher.h"
#include "pg/after_statement.h"
#include "pg/minor_release.h"
#include "pg/server_settings.h"
#include "pg/settings.h"
#include "queue/shared_queues.h"
#include "runtime/announcements.h"
#include "runtime/crash_marks.h"
#include "runtime/fault_point.h"
#include "runtime/registry.h"
#include "tag/session_tag.h"
#include "table_code/fire_once.h"
#include "ddl/trigger_origins.h"
#include "values/dropped_objects.h"
#include "pg/hooks.h"
#include "pg/discard.h"
#include "ddl/effects.h"
#include "ddl/table_events/table_watch.h"
#include "table_code/owner_scope.h"
#include "ddl/created_objects.h"
#include "cut_over/fence.h"
#include "pg/read_only.h"
#include "failover/slot_reports.h"
#include "stamps/statements.h"
#include "group/ddl_watch.h"

#pragma GCC visibility push(default)
extern "C" {
PG_MODULE_MAGIC;
}
#pragma GCC visibility pop

namespace streams::launcher {
namespace {

// Outermost first.
constexpr auto kUtilitySteps = std::to_array<pg::UtilityStep>({
    cut_over::fence_utility,
    table_code::restrict_owners_statement,
    group::watch_statement,
    stamps::leave_stamps_out_of_copy,
    pg::run_work_after,
    apply::refuse_set_unlogged,
    ddl::record_statement,
    tag::tag_utility_writes,
    pg::discard_session_state,
    stop_workers_for_statement,
});

constexpr auto kObjectAccessSteps = std::to_array<object_access_hook_type>({
    stop_workers_for_drop,
    ddl::Effects::on_object_access,
    ddl::CreatedObjects::on_object_access,
    ddl::TableWatch::on_object_access,
    ddl::follow_triggers,
    values::note_dropped_object,
    stamps::refuse_truncate,
    group::watch_object,
});

shmem_request_hook_type next_request_hook = nullptr;
shmem_startup_hook_type next_startup_hook = nullptr;

void request_memory() {
  if (next_request_hook != nullptr) next_request_hook();
  runtime::request_registry_memory();
  runtime::request_fault_point_memory();
  queue::request_queue_memory();
  pg::request_server_settings_memory();
  failover::request_slot_report_memory();
}

void attach_memory() {
  if (next_startup_hook != nullptr) next_startup_hook();
  LWLockAcquire(AddinShmemInitLock, LW_EXCLUSIVE);
  runtime::note_server_start();
  runtime::attach_registry();
  runtime::attach_fault_points();
  queue::attach_queues();
  pg::attach_server_settings();
  failover::attach_slot_reports();
  LWLockRelease(AddinShmemInitLock);
}

}  // namespace

STREAMS_EXPORT void _PG_init() {  // NOLINT(bugprone-reserved-identifier)
  if (!process_shared_preload_libraries_in_progress) {
    const char* loaded = shared_preload_libraries_string;
    ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
            errmsg("pg_streams must be loaded when the server starts"),
            errhint("Add this line to postgresql.conf and restart the server: "
                    "shared_preload_libraries = '%s%spg_streams'",
                    loaded, loaded[0] == '\0' ? "" : ", "));
  }
  pg::check_minor_release();
  failover::define_slot_report_setting();
  pg::define_settings();
  next_request_hook = std::exchange(shmem_request_hook, request_memory);
  next_startup_hook = std::exchange(shmem_startup_hook, attach_memory);
  runtime::install_commit_hook();
  runtime::map_crash_marks();
  pg::install_hooks(kUtilitySteps, kObjectAccessSteps);
  pg::register_after_statement_callbacks();
  group::install_sequence_hooks();
  tag::install_executor_hook();
  table_code::install_firing_hooks();
  pg::register_read_only_callback();
  // After the tag's hook, so that it runs before that one writes.
  cut_over::install_fence();
  if (!IsBinaryUpgrade) register_launcher();
}

}  // namespace streams::launcher
