#include "pg/server.h"

#include "pg/default_settings.h"

#include "pg/catalog_scan.h"
#include "pg/datum.h"
#include "pg/identity.h"

extern "C" {
#include "catalog/pg_db_role_setting.h"
}

namespace streams::pg {
namespace {

// Of a setting, by its place in kResultSettings. A later one overrides an earlier.
using Assignments = std::vector<std::pair<std::size_t, std::string>>;

struct KnownDefaults {
  TimestampTz read_at = 0;
  Assignments assignments;
  SettingValues values;
};

std::size_t place_of_setting(std::string_view name) {
  const auto is_named = [&](std::string_view known) {
    return known.size() == name.size() && pg_strncasecmp(known.data(), name.data(), name.size()) == 0;
  };
  return std::ranges::find_if(kResultSettings, is_named, &ResultSetting::name) - kResultSettings.begin();
}

// What ALTER DATABASE and ALTER ROLE have stored. InvalidOid stands for all.
void add_stored(Assignments& assignments, Oid database, Oid role) {
  const auto add_row = [&](HeapTuple row, TupleDesc shape) {
    if (reinterpret_cast<Form_pg_db_role_setting>(GETSTRUCT(row))->setrole != role) return;
    Datum* items = nullptr;
    int count = 0;
    call([&] {
      bool is_null = false;
      const Datum list = heap_getattr(row, Anum_pg_db_role_setting_setconfig, shape, &is_null);
      if (!is_null) deconstruct_array(DatumGetArrayTypeP(list), TEXTOID, -1, false, 'i', &items, nullptr, &count);
    });
    for (const Datum item : std::span(items, count)) {
      const std::string_view text = bytes_of(item);
      const std::string_view name = text.substr(0, text.find('='));
      const std::size_t place = place_of_setting(name);
      if (place < kResultSettings.size() && (!OidIsValid(role) || name == "search_path")) {
        assignments.emplace_back(place, text.substr(name.size() + 1));
      }
    }
  };
  for_each_catalog_row(DbRoleSettingRelationId, DbRoleSettingDatidRolidIndexId, Anum_pg_db_role_setting_setdatabase,
                       database, add_row);
}

Assignments assignments_for(Oid role) {
  Assignments assignments;
  for (std::string& value : server_settings()) assignments.emplace_back(assignments.size(), std::move(value));
  for (const Oid database : {InvalidOid, MyDatabaseId}) add_stored(assignments, database, InvalidOid);
  if (!OidIsValid(role)) return assignments;
  for (const Oid database : {InvalidOid, MyDatabaseId}) add_stored(assignments, database, role);
  return assignments;
}

// Lets the server apply the assignments as it would at login: a datestyle may be set in two parts, and a bad value is
// ignored.
SettingValues outcome_of(const Assignments& assignments) {
  SettingValues values;
  run_as(BOOTSTRAP_SUPERUSERID, [&] {
    for (const auto& assignment : assignments) {
      call([&] {
        set_config_option(kResultSettings.at(assignment.first).name, assignment.second.c_str(), PGC_SUSET,
                          PGC_S_SESSION, GUC_ACTION_SAVE, true, DEBUG1, false);
      });
    }
    for (std::size_t i = 0; i < values.size(); ++i) {
      values[i] = call([&] { return GetConfigOption(kResultSettings[i].name, false, false); });
    }
  });
  return values;
}

}  // namespace

// No invalidation is sent when these change, so they are read again for each statement.
const SettingValues& default_settings(Oid role) {
  static std::unordered_map<Oid, KnownDefaults> by_role;
  KnownDefaults& known = by_role[role];
  if (known.read_at == GetCurrentStatementStartTimestamp()) return known.values;
  Assignments assignments = assignments_for(role);
  if (assignments != known.assignments) known.values = outcome_of(assignments);
  known.assignments = std::move(assignments);
  known.read_at = GetCurrentStatementStartTimestamp();
  return known.values;
}

std::string default_setting(std::string_view name, Oid role) {
  return default_settings(role).at(place_of_setting(name));
}

}  // namespace streams::pg
