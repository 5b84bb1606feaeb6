#include "pg/server.h"

#include "ddl/settings.h"

#include "pg/commands.h"
#include "pg/default_settings.h"
#include "pg/identity.h"

extern "C" {
#include "access/parallel.h"
}

namespace streams::ddl {
namespace {

constexpr std::array<std::string_view, 19> kSent{"search_path",
                                                 "array_nulls",
                                                 "backslash_quote",
                                                 "bytea_output",
                                                 "datestyle",
                                                 "default_table_access_method",
                                                 "default_text_search_config",
                                                 "extra_float_digits",
                                                 "intervalstyle",
                                                 "lc_monetary",
                                                 "lc_numeric",
                                                 "lc_time",
                                                 "quote_all_identifiers",
                                                 "standard_conforming_strings",
                                                 "timezone",
                                                 "timezone_abbreviations",
                                                 "transform_null_equals",
                                                 "xmlbinary",
                                                 "xmloption"};

// "$user" must mean the source's role, also when another runs the statement.
std::string path_for(const std::string& role, const std::string& path) {
  List* schemas = NIL;
  if (!pg::call([&] { return SplitIdentifierString(pstrdup(path.c_str()), ',', &schemas); })) return path;
  std::string resolved;
  for (const std::string schema : pg::items<char>(schemas)) {
    resolved += cat(resolved.empty() ? "" : ", ", pg::quoted(schema == "$user" ? role : schema));
  }
  return resolved;
}

// The server has this call for parallel workers, and a build with assertions checks that the caller is one.
void set_start_times(TimestampTz transaction, TimestampTz statement) {
  const int own_number = std::exchange(ParallelWorkerNumber, 0);
  SetParallelStartTimestamps(transaction, statement);
  ParallelWorkerNumber = own_number;
}

// The value in force stays, since adopt_settings() has set it with a higher priority. A failure is only logged.
void set_reset_path(const char* path) {
  if (MyBgworkerEntry == nullptr) return;
  set_config_option("search_path", path, PGC_SUSET, PGC_S_OVERRIDE, GUC_ACTION_SET, true, LOG, false);
}

}  // namespace

format::DdlRecord record_of_session() {
  format::DdlRecord record;
  record.role = pg::call([] { return GetUserNameFromId(GetUserId(), false); });
  record.is_by_superuser = pg::call([] { return superuser(); });
  record.logon_user = pg::call([] { return GetUserNameFromId(GetSessionUserId(), false); });
  record.current_schema = pg::call([]() -> const char* {
    const List* path = fetch_search_path(false);
    return path != NIL ? get_namespace_name(linitial_oid(path)) : "";
  });
  record.transaction_time = GetCurrentTransactionStartTimestamp();
  record.statement_time = GetCurrentStatementStartTimestamp();
  for (const std::string_view name : kSent) {
    record.settings.emplace_back(name, pg::call([&] { return GetConfigOption(name.data(), false, false); }));
  }
  return record;
}

format::DdlRecord::Pairs settings_for(const format::DdlRecord& record, std::string_view runner) {
  // A body was checked at the source, and may name what only the source has.
  format::DdlRecord::Pairs settings{{"check_function_bodies", "off"}};
  for (const auto& [name, value] : record.settings) {
    if (std::ranges::count(kSent, name) == 0) {
      if (name.find('.') == std::string::npos) throw damaged_batch("a DDL statement has an unknown setting");
      if (!is_applications_setting(name.c_str())) continue;
    }
    settings.emplace_back(name, name == "search_path" && record.role != runner ? path_for(record.role, value) : value);
  }
  return settings;
}

void adopt_settings(const format::DdlRecord& record) {
  for (const auto& setting : settings_for(record, pg::call([] { return GetUserNameFromId(GetUserId(), false); }))) {
    const std::string& name = setting.first;
    const std::string& value = setting.second;
    // Few statements depend on a locale, so one that this machine lacks must not stop them all.
    const int level = name.starts_with("lc_") ? WARNING : ERROR;
    pg::call([&] {
      set_config_option(name.c_str(), value.c_str(), PGC_USERSET, PGC_S_SESSION, GUC_ACTION_SAVE, true, level, false);
    });
  }
}

bool is_applications_setting(const char* name) {
  return std::strchr(name, '.') != nullptr && pg::call([&] {
           return GetConfigOption(name, true, false) == nullptr ||
                  (GetConfigOptionFlags(name, true) & GUC_CUSTOM_PLACEHOLDER) != 0;
         });
}

void print_exactly_in_scope() {
  pg::set_in_scope("datestyle", "ISO");
  pg::set_in_scope("extra_float_digits", "3");
}

SourceClock::SourceClock(const format::DdlRecord& record) {
  if (record.transaction_time == 0) return;
  if (!IS_VALID_TIMESTAMP(record.transaction_time) || !IS_VALID_TIMESTAMP(record.statement_time)) {
    throw damaged_batch("a DDL statement's time is out of range");
  }
  set_start_times(record.transaction_time, record.statement_time);
}

SourceClock::~SourceClock() { set_start_times(transaction_time_, statement_time_); }

DefaultPathScope::DefaultPathScope() {
  const std::string path = pg::default_setting("search_path");
  pg::call([&] { set_reset_path(path.c_str()); });
}

DefaultPathScope::~DefaultPathScope() { set_reset_path(pg::kFixedSearchPath); }

}  // namespace streams::ddl
