#include "pg/server.h"

#include "split/queries.h"

#include "pg/query.h"

namespace streams::split::queries {
namespace {

using Phase = SplitPhase;

// dba_streams_split_merge shows these.
const std::map<std::string, Phase> kPhaseOfStatus{{"NONSPLITTABLE", Phase::Refused},
                                                  {"SPLITTING", Phase::Splitting},
                                                  {"SPLIT DONE", Phase::Split},
                                                  {"MERGING", Phase::Merging},
                                                  {"MERGE DONE", Phase::Joined}};

const std::map<std::string, CloneState> kCloneStates{{"STOPPED", CloneState::Stopped},
                                                     {"RUNNING", CloneState::Running},
                                                     {"ABORTED", CloneState::Aborted},
                                                     {"STOPPED WITHOUT SLOT", CloneState::StoppedWithoutSlot}};

struct CaptureRow {
  std::int32_t id = 0;
  bool is_running = false;
  bool is_spill_full = false;
  Scn head = kNoScn;
  double split_threshold_s = 0;
  double split_wal_bytes = 0;
};

struct StreamRow {
  std::int32_t capture_id = 0;
  std::int32_t id = 0;
  bool is_propagation = false;
  bool is_up = false;
  Scn scn = kNoScn;
  std::string status = "MERGE DONE";
  bool is_automatic = false;
  bool is_merge_requested = false;
  double merge_threshold_s = 0;
  std::string clone_state;
  bool was_link_up = false;
  Scn merge_scn = kNoScn;
  std::optional<pg::Time> behind_since;
};

StreamFacts facts_of(const StreamRow& row) {
  return {.id = row.id,
          .is_propagation = row.is_propagation,
          .is_up = row.is_up,
          .scn = row.scn,
          .phase = kPhaseOfStatus.at(row.status),
          .is_automatic = row.is_automatic,
          .is_merge_requested = row.is_merge_requested,
          .merge_threshold_s = row.merge_threshold_s,
          .clone = kCloneStates.at(row.clone_state),
          .was_up = row.was_link_up,
          .merge_scn = row.merge_scn,
          .behind_since_ms = row.behind_since ? std::optional(row.behind_since->microseconds / 1000) : std::nullopt};
}

}  // namespace

bool has_capture_with_propagation() {
  return pg::query_value<bool>(
      R"(SELECT EXISTS (SELECT FROM streams_catalog.process AS capture JOIN streams_catalog.process USING (queue_id)
                        WHERE capture.streams_type = 'CAPTURE' AND process.streams_type = 'PROPAGATION'))");
}

std::map<std::int32_t, CaptureFacts> facts() {
  std::map<std::int32_t, CaptureFacts> captures;
  for (const CaptureRow& row :
       pg::query<&CaptureRow::id, &CaptureRow::is_running, &CaptureRow::is_spill_full, &CaptureRow::head,
                 &CaptureRow::split_threshold_s, &CaptureRow::split_wal_bytes>(
           R"(SELECT capture_id, is_running, is_spill_full, head, split_threshold, split_wal_size
              FROM streams_catalog.capture_facts)")) {
    captures[row.id] = {row.is_running, row.is_spill_full, row.head, row.split_threshold_s, row.split_wal_bytes, {}};
  }
  using Row = StreamRow;
  for (const Row& row : pg::query<&Row::capture_id, &Row::id, &Row::is_propagation, &Row::is_up, &Row::scn,
                                  &Row::status, &Row::is_automatic, &Row::is_merge_requested, &Row::merge_threshold_s,
                                  &Row::clone_state, &Row::was_link_up, &Row::merge_scn, &Row::behind_since>(
           R"(SELECT capture_id, process_id, is_propagation, is_up, scn, status, is_automatic, is_merge_requested,
                     merge_threshold, clone_state, was_link_up, merge_scn, behind_since
              FROM streams_catalog.stream_facts)")) {
    if (captures.contains(row.capture_id)) captures[row.capture_id].streams.push_back(facts_of(row));
  }
  return captures;
}

void limit_lock_waits() { pg::execute("SELECT set_config('lock_timeout', '50ms', true)"); }

void begin_split(std::int32_t capture_id, std::int32_t stream_id, pg::Time behind_since) {
  pg::execute("SELECT streams_catalog.split_automatically($1, $2, $3)", capture_id, stream_id, behind_since);
}

void forget_refusal(std::int32_t capture_id, std::int32_t stream_id) {
  pg::execute("DELETE FROM streams_catalog.split WHERE (capture_id, process_id, status) = ($1, $2, 'NONSPLITTABLE')",
              capture_id, stream_id);
}

void copy_parent_slot(std::int32_t stream_id) { pg::execute("SELECT streams_catalog.copy_parent_slot($1)", stream_id); }

std::optional<LiveSplit> lock_split(std::int32_t stream_id) {
  struct Row {
    std::int32_t id = 0;
    std::string status;
  };
  const auto row = pg::query_row<&Row::id, &Row::status>(
      "SELECT split_id, status FROM streams_catalog.live_split WHERE process_id = $1 FOR UPDATE", stream_id);
  return row ? std::optional(LiveSplit{row->id, kPhaseOfStatus.at(row->status)}) : std::nullopt;
}

void set_clone_running(std::int32_t split_id, bool is_running) {
  pg::execute("SELECT streams_catalog.set_clone_running($1, $2)", split_id, is_running);
}

void detach_stream(std::int32_t split_id) {
  pg::execute("SELECT streams_catalog.detach_stream(split) FROM streams_catalog.split WHERE split_id = $1", split_id);
}

void reserve_parent_lane(std::int32_t split_id) {
  pg::execute("SELECT streams_catalog.reserve_parent_lane(split) FROM streams_catalog.split WHERE split_id = $1",
              split_id);
}

void release_parent_lane(std::int32_t split_id) {
  pg::execute(R"(DELETE FROM streams_catalog.subscription
                 WHERE process_id = (SELECT cloned_capture_id FROM streams_catalog.split WHERE split_id = $1))",
              split_id);
}

bool rejoin_stream(std::int32_t split_id) {
  return pg::query_value<bool>(
      "SELECT streams_catalog.rejoin_stream(split) FROM streams_catalog.split WHERE split_id = $1", split_id);
}

void save_split(const LiveSplit& split, pg::Time behind_since) {
  const auto status = std::ranges::find(kPhaseOfStatus, split.phase, [](const auto& entry) { return entry.second; });
  pg::execute(R"(UPDATE streams_catalog.split
                 SET status = $2, cloned_capture_id = CASE WHEN NOT $3 THEN cloned_capture_id END, behind_since = $4,
                     sqlstate = NULL, error_message = NULL
                 WHERE split_id = $1)",
              split.id, status->first, split.phase == Phase::Joined, behind_since);
}

void record_failure(std::int32_t split_id, const Failure& failure) {
  pg::execute("UPDATE streams_catalog.split SET sqlstate = $2, error_message = $3 WHERE split_id = $1", split_id,
              failure.sqlstate, failure.describe());
}

void abandon_split(std::int32_t split_id) {
  pg::execute("UPDATE streams_catalog.split SET status = 'ERROR', cloned_capture_id = NULL WHERE split_id = $1",
              split_id);
}

}  // namespace streams::split::queries
