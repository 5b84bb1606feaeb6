// The SQL of captures and their preparers.
#pragma once

#include "pg/datum.h"

namespace streams::capture::queries {

struct CaptureRow {
  std::string source_database;
  std::string stream_id;
  // Empty until the capture has its slot.
  std::optional<Scn> first_scn;
  // The slot that the capture's is to be a copy of; empty for none.
  std::string source_slot;
  std::string slot_name;
  // Up to here it runs with no preparers, since one has failed.
  Scn serial_until = kNoScn;
};

struct CaptureLane {
  std::int64_t incarnation = 0;
  std::uint64_t system_id = 0;
  // Set if checkpoint_retention_time keeps the slot from passing it.
  std::optional<Scn> retained_from;
};

struct Slot {
  bool is_lost = false;
  Scn confirmed = kNoScn;
};

// All empty if the capture has been dropped.
CaptureRow capture(std::int32_t capture_id);

bool is_downstream(std::int32_t capture_id);
std::optional<CaptureLane> lane(std::int32_t capture_id);
std::vector<std::string> slots_of_clones(std::int32_t capture_id);
void set_serial_until(std::int32_t capture_id, Scn scn);
void store_rule_failure(std::int32_t capture_id, std::int32_t rule_id, Scn scn);
void record_start_point(std::int32_t capture_id, Scn first_scn, std::uint64_t system_id, std::int64_t timeline);

// Whether nothing can have been written between the two, since pg_upgrade lay there.
bool is_upgrade_between(std::int32_t capture_id, Scn from, Scn to);

std::optional<Slot> slot(const std::string& name);

// Returns the copy's position.
Scn copy_slot(const std::string& original, const std::string& copy);

void copy_slot_temporarily(const std::string& original, const std::string& copy);
std::int64_t spare_slots();
std::string role_name(Oid role);
std::vector<Oid> all_tables();

}  // namespace streams::capture::queries
