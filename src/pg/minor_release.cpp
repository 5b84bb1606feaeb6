// Before these releases WalSndCtl->sync_standbys_status was a bool in the same byte. A library that was built for a
// newer one would load there, take "a synchronous standby is named" for "none is", and acknowledge too early.
#include "pg/server.h"

#include "pg/minor_release.h"

namespace streams::pg {
namespace {

constexpr int kMajor = PG_VERSION_NUM / 10000;
constexpr int kLeastMinor = kMajor == 15 ? 13 : kMajor == 16 ? 9 : kMajor == 17 ? 5 : 0;

static_assert(PG_VERSION_NUM % 10000 >= kLeastMinor, "pg_streams needs PostgreSQL 15.13, 16.9, 17.5, 18.0 or later");

}  // namespace

void check_minor_release() {
  const int minor = pg_strtoint32(GetConfigOption("server_version_num", false, false)) % 10000;
  if (minor >= kLeastMinor) return;
  ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
          errmsg("pg_streams needs PostgreSQL %d.%d or later, but this server is %d.%d", kMajor, kLeastMinor, kMajor,
                 minor),
          errhint("Install the newest minor release of PostgreSQL %d, and start the server again.", kMajor));
}

}  // namespace streams::pg
