#include "pg/server.h"

#include "runtime/version.h"

#include "pg/function.h"

namespace streams::runtime {
namespace {

// The default_version of pg_streams.control.
constexpr std::string_view kLibraryVersion = "1.1";

// Null if the extension is not installed.
const char* installed_version() {
  return pg::call([] {
    Relation extensions = table_open(ExtensionRelationId, AccessShareLock);
    ScanKeyData name;
    ScanKeyInit(&name, Anum_pg_extension_extname, BTEqualStrategyNumber, F_NAMEEQ, CStringGetDatum("pg_streams"));
    SysScanDesc scan = systable_beginscan(extensions, ExtensionNameIndexId, true, nullptr, 1, &name);
    const char* version = nullptr;
    if (HeapTuple row = systable_getnext(scan)) {
      bool is_null = false;
      version =
          TextDatumGetCString(heap_getattr(row, Anum_pg_extension_extversion, RelationGetDescr(extensions), &is_null));
    }
    systable_endscan(scan);
    table_close(extensions, AccessShareLock);
    return version;
  });
}

}  // namespace

std::optional<Failure> version_mismatch() {
  // An upgrade script passes through older versions.
  if (creating_extension) return std::nullopt;
  const char* installed = installed_version();
  if (installed == nullptr || installed == kLibraryVersion) return std::nullopt;
  return Failure(sqlstate::kVersionMismatch,
                 cat("the pg_streams library is of version ", kLibraryVersion, ", but this database has version ",
                     installed, " of the extension"),
                 "If the library is newer, run ALTER EXTENSION pg_streams UPDATE. If it is older, install the newer "
                 "one and restart the server.");
}

// For an upgrade script's grants to users. The server would record them as the extension's own, and pg_dump would then
// leave them out.
STREAMS_FUNCTION(execute_outside_script) {
  const std::string sql(pg::text_argument(fcinfo, 0));
  // After an error, the script's caller resets the flag.
  const bool was_in_script = std::exchange(creating_extension, false);
  pg::call([&] {
    SPI_connect();
    SPI_execute(sql.c_str(), false, 0);
    SPI_finish();
  });
  creating_extension = was_in_script;
  return pg::kVoid;
}

}  // namespace streams::runtime
