#include "pg/server.h"

#include "capture/decoding/prefilter.h"

#include "messages/delivery.h"
#include "pg/compat.h"
#include "pg/query.h"

namespace streams::capture {
namespace {

constexpr const char* kIgnored = "IGNORE_TRANSACTION";

// The server's callbacks have no argument of ours.
struct Screen {
  std::set<std::uint32_t> ignored;
  Oid heartbeat_table = InvalidOid;
  std::string stream_id;
  Screened screened;
  std::string every_ms;
  std::string sequences;
  std::array<core::Value, 2> values;
  core::Change beat;
} screen;

}  // namespace

void set_up_screen(std::int32_t capture_id, const runtime::Parameters& parameters) {
  screen.ignored = parameters.transactions(kIgnored);
  for (const auto& [table, stream_id] : pg::query<Oid, std::string>(
           "SELECT 'streams_catalog.heartbeat'::regclass::oid, stream_id FROM streams_catalog.capture "
           "WHERE process_id = $1",
           capture_id)) {
    screen.heartbeat_table = table;
    screen.stream_id = stream_id;
  }
}

bool is_screen_current(const runtime::Parameters& parameters) {
  return screen.ignored == parameters.transactions(kIgnored);
}

bool passes_screen(const ReorderBufferTXN& transaction) {
  ++screen.screened.changes;
  screen.screened.commit_time = std::max(screen.screened.commit_time, transaction.xact_time.commit_time);
  return screen.ignored.empty() || !screen.ignored.contains(transaction.xid);
}

const Screened& screened() { return screen.screened; }

const core::Change* heartbeat_in(Relation table, ReorderBufferChange& change) {
  if (RelationGetRelid(table) != screen.heartbeat_table || change.action != REORDER_BUFFER_CHANGE_INSERT)
    return nullptr;
  std::string stream_id;
  pg::read_column(pg::new_tuple_of(&change), RelationGetDescr(table), 1, stream_id);
  if (stream_id != screen.stream_id) return nullptr;
  pg::read_column(pg::new_tuple_of(&change), RelationGetDescr(table), 2, screen.every_ms);
  bool is_plain = false;
  const Datum sequences =
      pg::call([&] { return heap_getattr(pg::new_tuple_of(&change), 3, RelationGetDescr(table), &is_plain); });
  screen.sequences = is_plain ? "" : pg::bytes_of(sequences);
  screen.values = {core::Value::present(screen.every_ms), is_plain
                                                              ? core::Value::without_bytes(core::Value::State::Null)
                                                              : core::Value::present(screen.sequences)};
  screen.beat = {.table = &heartbeat::beat_table(), .scn = Scn{change.lsn}, .new_row = screen.values};
  return &screen.beat;
}

}  // namespace streams::capture
