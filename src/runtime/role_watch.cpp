#include "pg/server.h"

#include "runtime/role_watch.h"

namespace streams::runtime {
namespace {

// A reset of all caches may hide a change. But a capture causes one whenever it reads the catalog, so a reset counts
// only after this delay.
constexpr auto kResetDelay = std::chrono::seconds(10);

std::uint64_t changes = 0;
std::uint64_t resets = 0;

void on_invalidation(Datum /*argument*/, int /*cache*/, std::uint32_t hash) { ++(hash == 0 ? resets : changes); }

}  // namespace

RoleWatch::RoleWatch() : changes_(changes), resets_(resets) {
  static bool is_listening = false;
  if (std::exchange(is_listening, true)) return;
  pg::call([] {
    CacheRegisterSyscacheCallback(AUTHOID, on_invalidation, 0);
    CacheRegisterSyscacheCallback(AUTHMEMROLEMEM, on_invalidation, 0);
  });
}

bool RoleWatch::has_changed() const {
  return changes_ != changes || (resets_ != resets && pg::Clock::now() >= made_ + kResetDelay);
}

}  // namespace streams::runtime
