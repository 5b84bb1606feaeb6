#include "pg/discard.h"

#include <set>
#include <utility>

namespace streams::pg {
namespace {

std::set<void (*)()> discarders;

}  // namespace

void at_discard_all(void (*discard)()) { discarders.insert(discard); }

void discard_session_state() {
  for (const auto discard : std::exchange(discarders, {})) discard();
}

}  // namespace streams::pg
