// Reading and writing the error queue's tables.
#pragma once

#include "pg/datum.h"

namespace streams::apply::queries {

// A row of apply_error.
struct QueuedError {
  std::int64_t error_id = 0;
  std::int32_t apply_id = 0;
  std::int32_t lane_id = 0;
  Scn lane_start_scn = kNoScn;
  std::string source_database;
  std::int64_t source_xid = 0;
  Scn commit_scn = kNoScn;
  pg::Time commit_time{};
  std::int64_t message_count = 0;
};

struct ErrorSegment {
  std::int64_t first_message = 0;
  std::int64_t last_message = 0;
  // For each message, the number of its source table, followed the first time by that table's description.
  std::string sources;
};

std::int64_t next_error_id();
void block_table(std::int64_t error_id, std::int64_t table_hash, std::int64_t key_shape);
void add_error_batch(std::int64_t error_id, std::int64_t first_message, std::int32_t part, std::string_view batch);
void add_error_segment(std::int64_t error_id, const ErrorSegment& segment, std::span<const std::int64_t> row_hashes);

// `summary` is the failure with no value of a row in it.
void add_error(const QueuedError& error, std::int64_t failed_message, const Failure& failure,
               const std::string& summary, bool stops_apply);

std::optional<QueuedError> queued_error(std::int64_t error_id);

// The last one that begins at or before the message.
std::optional<ErrorSegment> error_segment(std::int64_t error_id, std::int64_t message_number);

// Empty if there is no such part.
std::string error_batch(std::int64_t error_id, std::int64_t first_message, std::int32_t part);

}  // namespace streams::apply::queries
