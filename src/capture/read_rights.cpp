#include "pg/server.h"

#include "capture/read_rights.h"

#include "pg/names.h"
#include "pg/query.h"
#include "pg/wal.h"
#include "capture/queries.h"

namespace streams::capture {
namespace {

bool may_read(Oid user, Oid table) {
  return pg::call([&] {
    bool is_missing = false;
    return pg_class_aclcheck_ext(table, user, ACL_SELECT, &is_missing) == ACLCHECK_OK &&
           check_enable_rls(table, user, true) != RLS_ENABLED &&
           DatumGetBool(OidFunctionCall3(F_HAS_SCHEMA_PRIVILEGE_OID_OID_TEXT, ObjectIdGetDatum(user),
                                         ObjectIdGetDatum(get_rel_namespace(table)), CStringGetTextDatum("USAGE")));
  });
}

}  // namespace

void ReadRights::load(Oid user) {
  user_ = user;
  is_readable_.clear();
  loaded_at_ = Scn{raw(pg::wal_end())};
  pg::in_transaction([&] {
    user_name_ = queries::role_name(user);
    is_superuser_ = pg::call([&] { return superuser_arg(user); });
    if (is_superuser_) return;
    for (const Oid table : queries::all_tables()) is_readable_[table] = may_read(user, table);
  });
}

Scn ReadRights::check(std::span<const Oid> lineage, Scn scn) const {
  const bool is_load_newer = scn < loaded_at_;
  const auto is_allowed = [&](Oid table) {
    const auto loaded = is_readable_.find(table);
    if (is_load_newer && (is_superuser_ || loaded != is_readable_.end())) return is_superuser_ || loaded->second;
    return may_read(user_, table);
  };
  if (std::ranges::any_of(lineage, is_allowed)) return is_load_newer ? loaded_at_ : kEndlessScn;
  // The right may have been granted since.
  if (!is_load_newer) proc_exit(0);
  throw Failure(
      sqlstate::kInsufficientPrivilege,
      cat("capture user ", user_name_, " may not read every row of table ", pg::name_of_table(lineage.back())),
      "Grant it SELECT on the table and USAGE on the schema, and BYPASSRLS if the table has row security. "
      "Then start the capture.",
      kInsufficientPrivileges);
}

}  // namespace streams::capture
