#include "pg/server.h"

#include "runtime/pending_update.h"

#include "runtime/version.h"

namespace streams::runtime {
namespace {

constexpr std::string_view kCannotConnectNow = "57P03";
constexpr std::array<std::string_view, 4> kHandshake{"receiver_greet", "receiver_open", "receiver_attach",
                                                     "receiver_set_timeline"};

}  // namespace

void check_version_for(Oid routine) {
  std::optional<Failure> mismatch = version_mismatch();
  if (!mismatch) return;
  const std::string_view name = pg::call([&] { return get_func_name(routine); });
  if (std::ranges::count(kHandshake, name) > 0) return;
  if (name.starts_with("receiver_")) mismatch->sqlstate = kCannotConnectNow;
  throw Failure(*mismatch);
}

}  // namespace streams::runtime
