#include "pg/server.h"

#include "table_code/code_settings.h"

#include "table_code/setting_dependence.h"
#include "pg/commands.h"
#include "pg/default_settings.h"
#include "pg/function.h"
#include "pg/identity.h"
#include "table_code/fire_once.h"

namespace streams::table_code {
namespace {

// In order, with pg_catalog and without pg_temp.
std::vector<Oid> wanted_schemas(CodeOwner owner) {
  const std::string path = pg::default_setting("search_path", owner.role);
  std::vector<Oid> schemas(path.size() + 1);
  pg::run_as(owner.role, [&] {
    pg::set_in_scope("search_path", path.c_str());
    schemas.resize(pg::call([&] { return fetch_search_path_array(schemas.data(), static_cast<int>(schemas.size())); }));
  });
  const bool is_schema = OidIsValid(owner.schema) && !pg::call([&] { return isAnyTempNamespace(owner.schema); });
  if (is_schema && std::ranges::count(schemas, owner.schema) == 0) schemas.push_back(owner.schema);
  return schemas;
}

// The schema's owner, and the roles that have been granted CREATE on it.
std::set<Oid> creators_in(Oid schema) {
  HeapTuple row = pg::call([&] { return SearchSysCacheCopy1(NAMESPACEOID, ObjectIdGetDatum(schema)); });
  if (row == nullptr) return {};
  std::set<Oid> roles{reinterpret_cast<Form_pg_namespace>(GETSTRUCT(row))->nspowner};
  Acl* grants = pg::call([&] {
    bool is_null = false;
    const Datum list = SysCacheGetAttr(NAMESPACEOID, row, Anum_pg_namespace_nspacl, &is_null);
    return is_null ? make_empty_acl() : DatumGetAclP(list);
  });
  for (const AclItem& grant : std::span(ACL_DAT(grants), ACL_NUM(grants))) {
    if ((ACLITEM_GET_PRIVS(grant) & ACL_CREATE) != 0) roles.insert(grant.ai_grantee);
  }
  return roles;
}

Oid database_owner() {
  HeapTuple row = SearchSysCacheCopy1(DATABASEOID, ObjectIdGetDatum(MyDatabaseId));
  return reinterpret_cast<Form_pg_database>(GETSTRUCT(row))->datdba;
}

// Those that lack the owner's rights. Zero is PUBLIC.
std::set<Oid> lesser_creators_in(Oid schema, Oid owner) {
  std::set<Oid> roles = creators_in(schema);
  std::erase_if(roles, [&](Oid role) {
    return role != ACL_ID_PUBLIC &&
           pg::call([&] { return has_privs_of_role(role == ROLE_PG_DATABASE_OWNER ? database_owner() : role, owner); });
  });
  return roles;
}

std::string safe_path(std::span<const CodeOwner> owners) {
  std::set<Oid> roles;
  for (const CodeOwner& owner : owners) roles.insert(owner.role);
  std::set<Oid> seen;
  std::string path;
  for (const CodeOwner& owner : owners) {
    for (const Oid schema : wanted_schemas(owner)) {
      const auto is_safe_for = [&](Oid role) { return lesser_creators_in(schema, role).empty(); };
      if (!seen.insert(schema).second || !std::ranges::all_of(roles, is_safe_for)) continue;
      const char* name = pg::call([&] { return get_namespace_name(schema); });
      // Even in quotes that name would mean another schema.
      if (name != nullptr && std::string_view(name) != "$user") path += cat(pg::quoted(name), ", ");
    }
  }
  return path + "pg_temp";
}

std::uint64_t rights_generation() {
  static std::uint64_t generation = 0;
  if (generation > 0) return generation;
  pg::call([] {
    for (const int cache : {NAMESPACEOID, DATABASEOID, AUTHOID, AUTHMEMROLEMEM}) {
      CacheRegisterSyscacheCallback(
          cache, [](Datum, int, uint32) { ++generation; }, 0);
    }
  });
  return ++generation;
}

const pg::SettingValues& settings_for(std::span<const CodeOwner> owners) {
  static std::map<std::vector<CodeOwner>, pg::SettingValues> known;
  static std::pair<TimestampTz, std::uint64_t> known_at;
  const std::pair now(GetCurrentStatementStartTimestamp(), rights_generation());
  if (std::exchange(known_at, now) != now) known.clear();
  std::vector<CodeOwner> key(owners.begin(), owners.end());
  if (const auto entry = known.find(key); entry != known.end()) return entry->second;
  pg::SettingValues values = pg::default_settings();
  values[pg::kSearchPathPlace] = safe_path(owners);
  return known[std::move(key)] = std::move(values);
}

}  // namespace

void use_code_settings(std::span<const CodeOwner> owners, pg::SettingEffect most) {
  const pg::SettingValues& values = settings_for(owners);
  for (std::size_t i = 0; i < values.size(); ++i) {
    const pg::ResultSetting& setting = pg::kResultSettings[i];
    if (setting.effect > most || values[i] == pg::call([&] { return GetConfigOption(setting.name, false, false); })) {
      continue;
    }
    pg::set_in_scope(setting.name, values[i].c_str());
  }
}

void use_code_path(std::span<const CodeOwner> owners) {
  pg::set_in_scope("search_path", settings_for(owners)[pg::kSearchPathPlace].c_str());
}

void use_code_settings_for_truncating(const List* tables) {
  std::vector<CodeOwner> owners;
  for (Relation table : pg::items<RelationData>(tables)) {
    const bool has_code = dependence_of_table(RelationGetRelid(table)) != Dependence::None ||
                          has_firing_trigger(table, TriggerLevel::Truncate);
    if (has_code && std::ranges::count(owners, code_owner_of(table)) == 0) owners.push_back(code_owner_of(table));
  }
  if (!owners.empty()) use_code_settings(owners);
}

// default_settings(role): each setting's name and value.
STREAMS_FUNCTION(default_settings) {
  const pg::SettingValues values = pg::default_settings(PG_GETARG_OID(0));
  pg::ResultSet result(fcinfo);
  for (std::size_t i = 0; i < values.size(); ++i) result.add({pg::kResultSettings[i].name, values[i]});
  return pg::kVoid;
}

// safe_search_path(owner, schema)
STREAMS_FUNCTION(safe_search_path) {
  const CodeOwner owner{PG_GETARG_OID(0), PG_GETARG_OID(1)};
  return pg::result(fcinfo, safe_path({&owner, 1}));
}

// left_out_schemas(owner, schema): each schema that the safe path lacks, with each role that is the cause.
STREAMS_FUNCTION(left_out_schemas) {
  const CodeOwner owner{PG_GETARG_OID(0), PG_GETARG_OID(1)};
  pg::ResultSet result(fcinfo);
  for (const Oid schema : wanted_schemas(owner)) {
    for (const Oid role : lesser_creators_in(schema, owner.role)) result.add({schema, role});
  }
  return pg::kVoid;
}

}  // namespace streams::table_code
