// The SQL of propagations. The handshake's messages are JSON, which handshake.sql builds and receiver.sql answers.
#pragma once

#include "pg/datum.h"

namespace streams::propagation::queries {

// What the sender runs at the destination. Each returns one value.
inline constexpr const char* kGreet = "SELECT streams_catalog.receiver_greet($1::jsonb)";
inline constexpr const char* kOpenLane = "SELECT streams_catalog.receiver_open($1::jsonb)";
inline constexpr const char* kAttach = "SELECT streams_catalog.receiver_attach($1::int, $2::jsonb)";
inline constexpr const char* kHasSuccessor = "SELECT streams_catalog.receiver_has_successor($1::jsonb)::text";
inline constexpr const char* kReceive = "SELECT streams_catalog.receive($1, $2, $3, $4)";
// Every role may run this one, whatever the library there.
inline constexpr const char* kExtensionVersion =
    "SELECT coalesce(min(extversion), '') FROM pg_catalog.pg_extension WHERE extname = 'pg_streams'";

struct Sender {
  std::string name;
  Oid user = InvalidOid;
  // Empty if the destination queue is in this database.
  std::optional<std::string> link_name;
  // Counters that began at another time are void.
  pg::Time statistics_since{};
};

struct JobRow {
  std::int32_t id = 0;
  bool is_enabled = false;
  std::optional<pg::Time> window_start;
  std::optional<std::int64_t> duration_microseconds;
};

struct EndedWindow {
  std::optional<pg::Time> next_time;
};

// What a destination answers to kGreet and to kAttach.
struct Answer {
  std::int32_t format = 0;
  std::string queue_identity;
  Scn position = kNoScn;
};

// What kAttach is told, and the start of the source that it names.
struct Introduction {
  std::string json;
  std::string token;
};

std::optional<Sender> sender(std::int32_t propagation_id);
Oid find_link(const std::string& name);
std::optional<JobRow> job(std::int32_t propagation_id);

// Empty if another propagation has ended that window already.
std::optional<EndedWindow> end_window(std::int32_t job_id, pg::Time window_start);

void set_window_start(std::int32_t job_id, pg::Time start);

// `more` is an object of further keys. Empty if the propagation has been dropped.
std::string greeting(std::int32_t propagation_id, const std::string& more);

Answer parse_answer(const std::string& json);

// Returns the destination queue's identity. Throws if another propagation already leads there.
std::string note_destination(std::int32_t propagation_id, const std::string& answer);

// The request for kOpenLane; empty if the lane is gone. `copied` is the SCN of a copy's snapshot.
std::string lane_request(std::int32_t lane_id, const std::string& queue_identity, Scn start, Scn copied);

// The request with a token that no source knows; empty unless the lane's capture is in this database.
std::string with_unknown_token(const std::string& request);

Introduction introduction(std::int32_t propagation_id, const std::string& request);

// The start of its source that a lane here has reached.
std::string history_token(std::int32_t lane_id);

// The streams that the propagation still has, as further keys for greeting().
std::string streams(std::int32_t propagation_id);

// For an old primary whose standby has taken over. False if that user's destination has no say.
bool step_down(Oid user);
bool has_capture_here(std::int32_t lane_id);

// At the receiver: where a lane will stand once the manager has opened it.
Scn durable_position(std::int32_t lane_id);

// At the receiver: whether the lane's queue is started. Throws if the role may not send to it.
bool check_sender(std::int32_t lane_id, Oid role);

}  // namespace streams::propagation::queries
