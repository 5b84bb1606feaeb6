#include "pg/server.h"

#include "capture/slot.h"

#include "pg/compat.h"
#include "pg/function.h"
#include "runtime/fault_point.h"
#include "capture/queries.h"

namespace streams::capture {
namespace {

constexpr const char* kPlugin = "pg_streams";

bool is_plugin_listed(const char* setting) {
  return pg::call([&] {
    List* names = NIL;
    SplitGUCList(pstrdup(setting), ',', &names);
    for (int i = 0; i < list_length(names); ++i) {
      if (std::strcmp(static_cast<const char*>(list_nth(names, i)), kPlugin) == 0) return true;
    }
    return false;
  });
}

[[noreturn]] void refuse_setting(std::string_view need, std::string_view line, std::string_view action) {
  throw Failure(sqlstate::kNotReady, cat("a capture needs ", need),
                cat("Add this line to postgresql.conf and ", action, " the server: ", line));
}

Scn create_slot(const std::string& name) {
  Scn first_scn = kNoScn;
  // Outside a transaction, the server would stop protecting this process's snapshots from vacuum.
  pg::call([&] {
    StartTransactionCommand();
    // An earlier attempt may have left one. Nobody has been told an SCN of it.
    if (SearchNamedReplicationSlot(name.c_str(), true) != nullptr) ReplicationSlotDrop(name.c_str(), true);
    CheckLogicalDecodingRequirements();
    pg::create_ephemeral_slot(name.c_str());
    XLogReaderRoutine reader{read_local_xlog_page, wal_segment_open, wal_segment_close};
    LogicalDecodingContext* context =
        CreateInitDecodingContext(kPlugin, NIL, false, InvalidXLogRecPtr, &reader, nullptr, nullptr, nullptr);
    DecodingContextFindStartpoint(context);
    FreeDecodingContext(context);
    ReplicationSlotPersist();
    first_scn = Scn{MyReplicationSlot->data.confirmed_flush};
    ReplicationSlotRelease();
    CommitTransactionCommand();
  });
  return first_scn;
}

}  // namespace

void check_server_settings() {
  if (wal_level < WAL_LEVEL_LOGICAL) refuse_setting("wal_level to be logical", "wal_level = logical", "restart");
  if (max_replication_slots == 0) refuse_setting("a replication slot", "max_replication_slots = 10", "restart");
  const char* plugins = pg::call([] { return GetConfigOption("output_plugin_libraries", true, false); });
  if (plugins != nullptr && !is_plugin_listed(plugins)) {
    refuse_setting("pg_streams to be among output_plugin_libraries",
                   cat("output_plugin_libraries = '", plugins, plugins[0] == '\0' ? "" : ", ", kPlugin, "'"), "reload");
  }
}

void make_start_point(const runtime::Worker& worker) {
  const queries::CaptureRow row = queries::capture(worker.id());
  const Scn first_scn =
      row.source_slot.empty() ? create_slot(row.slot_name) : queries::copy_slot(row.source_slot, row.slot_name);
  runtime::reach(runtime::FaultPoint::CaptureAfterSlotCreated);
  queries::record_start_point(worker.id(), first_scn, GetSystemIdentifier(), GetWALInsertionTimeLine());
}

void acquire_slot(const runtime::Worker& worker, Scn start) {
  const std::string name = queries::capture(worker.id()).slot_name;
  const std::string slot = cat("replication slot \"", name, "\" of capture ", worker.name());
  const std::optional<queries::Slot> found = queries::slot(name);
  if (!found) throw gap(cat(slot, " does not exist"));
  const auto [is_lost, confirmed] = *found;
  if (is_lost) throw gap(cat(slot, " has been invalidated, and the WAL that it held is gone"));
  if (confirmed > start && !queries::is_upgrade_between(worker.id(), start, confirmed)) {
    throw gap(cat(slot, " stands at ", confirmed, ", but changes are needed from ", start));
  }
  pg::call([&] { pg::acquire_slot(name.c_str()); });
}

Scn oldest_position_of(std::span<const std::string> slots) {
  const XLogRecPtr end = GetFlushRecPtr(nullptr);
  Scn oldest = kEndlessScn;
  LWLockAcquire(ReplicationSlotControlLock, LW_SHARED);
  for (const std::string& name : slots) {
    ReplicationSlot* slot = SearchNamedReplicationSlot(name.c_str(), false);
    if (slot == nullptr) continue;
    SpinLockAcquire(&slot->mutex);
    const ReplicationSlotPersistentData data = slot->data;
    SpinLockRelease(&slot->mutex);
    const auto held_megabytes = static_cast<std::int64_t>((end - data.restart_lsn) >> 20U);
    if (max_slot_wal_keep_size_mb < 0 || held_megabytes < max_slot_wal_keep_size_mb / 4 * 3LL)
      oldest = std::min(oldest, Scn{data.confirmed_flush});
  }
  LWLockRelease(ReplicationSlotControlLock);
  return oldest;
}

void acquire_copy_of_slot(const runtime::Worker& worker) {
  const std::string name = cat("pg_streams_preparer_", MyProcPid);
  runtime::reach(runtime::FaultPoint::PreparerBeforeSlotCopied);
  queries::copy_slot_temporarily(queries::capture(worker.id()).slot_name, name);
  runtime::reach(runtime::FaultPoint::PreparerAfterSlotCopied);
  pg::call([&] { pg::acquire_slot(name.c_str()); });
}

STREAMS_FUNCTION(check_capture_settings) {
  check_server_settings();
  return pg::kVoid;
}

}  // namespace streams::capture
