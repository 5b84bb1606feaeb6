#include "pg/server.h"

#include "capture/slot.h"

#include "pg/compat.h"
#include "pg/function.h"
#include "pg/query.h"
#include "runtime/fault_point.h"

namespace streams::capture {
namespace {

constexpr const char* kPlugin = "pg_streams";

std::string slot_name_of(const runtime::Worker& worker) {
  return pg::query_value<std::string>("SELECT streams_catalog.slot_name($1)", worker.id());
}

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
  Scn first_scn = core::kNoScn;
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
  const std::string name = slot_name_of(worker);
  const auto source = pg::query_value<std::string>(
      "SELECT source_slot FROM streams_catalog.capture WHERE process_id = $1", worker.id());
  const Scn first_scn = source.empty() ? create_slot(name)
                                       : pg::query_value<Scn>("SELECT streams_catalog.copy_slot($1, $2)", source, name);
  runtime::reach(runtime::FaultPoint::CaptureAfterSlotCreated);
  pg::execute(R"(SELECT streams_catalog.giving_way('SELECT streams_catalog.record_start_point(%L, %L, %L, %L)',
                                                   $1::text, $2::text, $3::text, $4::text))",
              worker.id(), first_scn, GetSystemIdentifier(), std::int64_t{GetWALInsertionTimeLine()});
}

void acquire_slot(const runtime::Worker& worker, Scn start) {
  const std::string name = slot_name_of(worker);
  const std::string slot = cat("replication slot \"", name, "\" of capture ", worker.name());
  const auto found = pg::query<bool, Scn>(
      R"(SELECT wal_status = 'lost' OR restart_lsn IS NULL, confirmed_flush_lsn FROM pg_replication_slots
         WHERE slot_name = $1 AND plugin = 'pg_streams' AND database = current_database())",
      name);
  if (found.empty()) throw core::gap(cat(slot, " does not exist"));
  const auto [is_lost, confirmed] = found.front();
  if (is_lost) throw core::gap(cat(slot, " has been invalidated, and the WAL that it held is gone"));
  const bool is_upgrade_between = pg::query_value<bool>(
      "SELECT drained_scn <= $2 AND resumed_scn >= $3 FROM streams_catalog.capture WHERE process_id = $1", worker.id(),
      start, confirmed);
  if (confirmed > start && !is_upgrade_between) {
    throw core::gap(cat(slot, " stands at ", confirmed, ", but changes are needed from ", start));
  }
  pg::call([&] { pg::acquire_slot(name.c_str()); });
}

void acquire_copy_of_slot(const runtime::Worker& worker) {
  const std::string name = cat("pg_streams_preparer_", MyProcPid);
  runtime::reach(runtime::FaultPoint::PreparerBeforeSlotCopied);
  pg::execute("SELECT pg_copy_logical_replication_slot($1::name, $2::name, temporary => true)", slot_name_of(worker),
              name);
  runtime::reach(runtime::FaultPoint::PreparerAfterSlotCopied);
  pg::call([&] { pg::acquire_slot(name.c_str()); });
}

STREAMS_FUNCTION(check_capture_settings) {
  check_server_settings();
  return pg::kVoid;
}

}  // namespace streams::capture
