// The SQL of an apply whose source is another member of this database's group. It needs the right to read the catalog.
#pragma once

#include "format/batch_format.h"
#include "format/lcr.h"
#include "pg/datum.h"

namespace streams::apply::member::queries {

// A row of streams_catalog.unseen_ddl that has changed a table's name or columns.
struct UnseenDdl {
  std::int64_t id = 0;
  Scn seen_scn = kNoScn;
  std::string kind;
  std::string schema;
  std::string table;
  std::string part;
  std::optional<std::string> value;
};

// Oldest first. Those that the source had seen by the apply's position matter only to a queued transaction.
std::vector<UnseenDdl> unseen_ddl(std::int32_t apply_id, bool with_passed);

// Whether a member's changes up to the SCN have yet to be applied here.
bool is_behind(const std::string& member, Scn scn);

void tell_writers(format::ControlMessage::Kind kind, const std::string& payload);
void tell_of_ddl(const std::string& origin, const format::Transaction& transaction);

void keep_batch(std::int32_t apply_id, const format::BatchHeader& header, Scn boundary, std::string_view batch);

// The queued transactions that no other one is ahead of.
std::vector<std::int64_t> errors_to_retry(std::int32_t apply_id);
// False if it is gone, or somebody else is at work on it.
bool lock_error(std::int64_t error_id);
void remove_error(std::int64_t error_id);

}  // namespace streams::apply::member::queries
