#include "pg/server.h"

#include "pg/read_only.h"

#include <set>

namespace streams::pg {
namespace {

bool is_read_only_imposed = false;
int own_write_depth = 0;
// The server gives XactReadOnly its old value back when a subtransaction ends. These are nesting levels.
std::set<int> imposed_outside_of;
// The command counter moves with each write, so it tells whether any came outside the extension's scopes.
CommandId command_after_own_writes = FirstCommandId;
bool has_application_written = false;

void forget_read_only(XactEvent event, void* /*argument*/) {
  if (event != XACT_EVENT_COMMIT && event != XACT_EVENT_ABORT && event != XACT_EVENT_PREPARE) return;
  lift_read_only();
  imposed_outside_of.clear();
  command_after_own_writes = FirstCommandId;
  has_application_written = false;
}

void follow_subtransaction(SubXactEvent event, SubTransactionId /*own*/, SubTransactionId /*parent*/,
                           void* /*argument*/) {
  const int level = GetCurrentTransactionNestLevel();
  if (event == SUBXACT_EVENT_START_SUB && is_read_only_imposed) imposed_outside_of.insert(level);
  if (event == SUBXACT_EVENT_COMMIT_SUB || event == SUBXACT_EVENT_ABORT_SUB)
    is_read_only_imposed = imposed_outside_of.erase(level) > 0;
}

}  // namespace

void impose_read_only() {
  if (!XactReadOnly) XactReadOnly = is_read_only_imposed = true;
}

void lift_read_only() {
  if (std::exchange(is_read_only_imposed, false)) XactReadOnly = false;
}

OwnWrites::OwnWrites() : was_imposed_(is_read_only_imposed) {
  if (own_write_depth++ == 0 && GetCurrentCommandId(false) != command_after_own_writes) has_application_written = true;
  lift_read_only();
}

// The scope may have seen several transactions, as around VACUUM.
OwnWrites::~OwnWrites() {
  --own_write_depth;
  command_after_own_writes = GetCurrentCommandId(false);
  if (was_imposed_) impose_read_only();
}

bool OwnWrites::is_open() { return own_write_depth > 0; }

bool OwnWrites::are_all_of_transaction() {
  return !has_application_written && command_after_own_writes == GetCurrentCommandId(false);
}

void register_read_only_callback() {
  RegisterXactCallback(forget_read_only, nullptr);
  RegisterSubXactCallback(follow_subtransaction, nullptr);
}

}  // namespace streams::pg
