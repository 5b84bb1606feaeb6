#include "pg/server.h"

#include "pg/settings.h"

#include "pg/guard.h"
#include "pg/identity.h"

namespace streams::pg {
namespace {

constexpr std::size_t kMegabyte = std::size_t{1} << 20U;

bool enabled = true;
bool debug_read_ahead = false;
int pool_megabytes = 128;
int max_spill_megabytes = 10 * 1024;
int reserved_disk_megabytes = 0;
int parallel_apply_threshold_ms = 250;

// Those that could change how values read, or what SQL means.
constexpr auto kValueSettings = std::to_array<std::pair<const char*, const char*>>({
    {"search_path", kFixedSearchPath},
    {"array_nulls", "on"},
    {"bytea_output", "hex"},
    {"datestyle", "ISO, YMD"},
    {"extra_float_digits", "3"},
    {"intervalstyle", "postgres"},
    {"lc_monetary", "C"},
    {"quote_all_identifiers", "off"},
    {"standard_conforming_strings", "on"},
    {"timezone", "UTC"},
    {"transform_null_equals", "off"},
    {"xmloption", "content"},
    {"row_security", "on"},
});

}  // namespace

bool workers_are_enabled() { return enabled; }
std::size_t pool_bytes() { return pool_megabytes * kMegabyte; }
std::uint64_t max_spill_bytes() { return max_spill_megabytes * kMegabyte; }
std::uint64_t reserved_disk_bytes() { return reserved_disk_megabytes * kMegabyte; }
std::chrono::milliseconds parallel_apply_threshold() { return std::chrono::milliseconds(parallel_apply_threshold_ms); }

bool always_reads_ahead() { return debug_read_ahead; }

void define_settings() {
  DefineCustomBoolVariable("pg_streams.enabled", "Runs the workers of pg_streams.", nullptr, &enabled, enabled,
                           PGC_SIGHUP, 0, nullptr, nullptr, nullptr);
  DefineCustomIntVariable("pg_streams.pool_size", "Shared memory for all queues.", nullptr, &pool_megabytes,
                          pool_megabytes, 1, 1024 * 1024, PGC_POSTMASTER, GUC_UNIT_MB, nullptr, nullptr, nullptr);
  DefineCustomIntVariable("pg_streams.max_spill_size", "Disk space at which a queue pauses its publishers.", nullptr,
                          &max_spill_megabytes, max_spill_megabytes, 0, INT_MAX, PGC_SIGHUP, GUC_UNIT_MB, nullptr,
                          nullptr, nullptr);
  DefineCustomIntVariable("pg_streams.reserved_disk_space", "Free disk space that queues and captures treat as taken.",
                          nullptr, &reserved_disk_megabytes, reserved_disk_megabytes, 0, INT_MAX, PGC_SIGHUP,
                          GUC_UNIT_MB, nullptr, nullptr, nullptr);
  DefineCustomIntVariable("pg_streams.parallel_apply_threshold", "Waiting work at which an apply starts its servers.",
                          nullptr, &parallel_apply_threshold_ms, parallel_apply_threshold_ms, 0, INT_MAX, PGC_SIGHUP,
                          GUC_UNIT_MS, nullptr, nullptr, nullptr);
  DefineCustomBoolVariable("pg_streams.debug_read_ahead", "Makes an apply read ahead even of pages that are cached.",
                           nullptr, &debug_read_ahead, debug_read_ahead, PGC_SUSET, GUC_NOT_IN_SAMPLE, nullptr, nullptr,
                           nullptr);
  MarkGUCPrefixReserved("pg_streams");
}

void pin_setting(const char* name, const char* value) {
  call([&] {
    // Some settings exist only in later versions.
    if (GetConfigOption(name, true, false) != nullptr) SetConfigOption(name, value, PGC_SUSET, PGC_S_OVERRIDE);
  });
}

void pin_worker_settings() {
  static constexpr std::pair<const char*, const char*> kPinned[] = {
      // NOLINT(modernize-avoid-c-arrays)
      {"role", "none"},
      {"default_transaction_isolation", "read committed"},
      {"default_transaction_read_only", "off"},
      {"session_replication_role", "origin"},
      {"synchronous_commit", "local"},
      {"lock_timeout", "0"},
      {"statement_timeout", "0"},
      {"transaction_timeout", "0"},
      {"exit_on_error", "off"},
      {"jit", "off"},
      {"max_parallel_workers_per_gather", "0"},
  };
  for (const auto& [name, value] : kPinned) pin_setting(name, value);
  for (const auto& [name, value] : kValueSettings) pin_setting(name, value);
}

void pin_values_in_scope() {
  for (const auto& [name, value] : kValueSettings) set_in_scope(name, value);
}

}  // namespace streams::pg
