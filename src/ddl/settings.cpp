#include "pg/server.h"

#include "ddl/settings.h"

#include "pg/commands.h"
#include "pg/identity.h"

namespace streams::ddl {
namespace {

constexpr std::array<std::string_view, 18> kSent{"search_path",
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
                                                 "standard_conforming_strings",
                                                 "timezone",
                                                 "timezone_abbreviations",
                                                 "transform_null_equals",
                                                 "xmlbinary",
                                                 "xmloption"};

// "$user" must mean the source's role, also when another runs the statement.
std::string path_for(const std::string& role, const std::string& path) {
  if (role == pg::call([] { return GetUserNameFromId(GetUserId(), false); })) return path;
  List* schemas = NIL;
  if (!pg::call([&] { return SplitIdentifierString(pstrdup(path.c_str()), ',', &schemas); })) return path;
  std::string resolved;
  for (const std::string schema : pg::items<char>(schemas)) {
    resolved += cat(resolved.empty() ? "" : ", ", pg::quoted(schema == "$user" ? role : schema));
  }
  return resolved;
}

}  // namespace

core::DdlRecord record_of_session() {
  core::DdlRecord record;
  record.role = pg::call([] { return GetUserNameFromId(GetUserId(), false); });
  record.is_by_superuser = pg::call([] { return superuser(); });
  record.logon_user = pg::call([] { return GetUserNameFromId(GetSessionUserId(), false); });
  record.current_schema = pg::call([]() -> const char* {
    const List* path = fetch_search_path(false);
    return path != NIL ? get_namespace_name(linitial_oid(path)) : "";
  });
  for (const std::string_view name : kSent) {
    record.settings.emplace_back(name, pg::call([&] { return GetConfigOption(name.data(), false, false); }));
  }
  return record;
}

void adopt_settings(const core::DdlRecord& record) {
  // A body was checked at the source, and may name what only the source has.
  pg::set_in_scope("check_function_bodies", "off");
  for (const auto& setting : record.settings) {
    const std::string& name = setting.first;
    if (std::ranges::count(kSent, name) == 0) throw core::damaged_batch("a DDL statement has an unknown setting");
    const std::string value = name == "search_path" ? path_for(record.role, setting.second) : setting.second;
    // Few statements depend on a locale, so one that this machine lacks must not stop them all.
    const int level = name.starts_with("lc_") ? WARNING : ERROR;
    pg::call([&] {
      set_config_option(name.c_str(), value.c_str(), PGC_USERSET, PGC_S_SESSION, GUC_ACTION_SAVE, true, level, false);
    });
  }
}

}  // namespace streams::ddl
