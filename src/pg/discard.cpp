#include "pg/server.h"

#include "pg/discard.h"

#include <set>
#include <utility>

namespace streams::pg {
namespace {

std::set<void (*)()> discarders;

}  // namespace

void at_discard_all(void (*discard)()) { discarders.insert(discard); }

void discard_session_state(const UtilityCall& utility) {
  const Node* command = utility.command();
  const bool discards_all =
      IsA(command, DiscardStmt) && reinterpret_cast<const DiscardStmt*>(command)->target == DISCARD_ALL;
  utility.proceed();
  if (!discards_all) return;
  for (const auto discard : std::exchange(discarders, {})) discard();
}

}  // namespace streams::pg
