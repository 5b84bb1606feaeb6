#include "pg/server.h"

#include "pg/read_only.h"

namespace streams::pg {
namespace {

bool is_read_only_imposed = false;
int own_write_depth = 0;
bool has_written_for_extension = false;

void forget_read_only(XactEvent event, void* /*argument*/) {
  if (event != XACT_EVENT_COMMIT && event != XACT_EVENT_ABORT && event != XACT_EVENT_PREPARE) return;
  is_read_only_imposed = false;
  has_written_for_extension = false;
}

}  // namespace

void impose_read_only() {
  if (!XactReadOnly) XactReadOnly = is_read_only_imposed = true;
}

void lift_read_only() {
  if (std::exchange(is_read_only_imposed, false)) XactReadOnly = false;
}

OwnWrites::OwnWrites() : was_imposed_(is_read_only_imposed) {
  ++own_write_depth;
  lift_read_only();
}

// The scope may have seen several transactions, as around VACUUM.
OwnWrites::~OwnWrites() {
  --own_write_depth;
  has_written_for_extension = true;
  if (was_imposed_) impose_read_only();
}

bool OwnWrites::is_open() { return own_write_depth > 0; }

bool OwnWrites::was_open_in_transaction() { return has_written_for_extension; }

void register_read_only_callback() { RegisterXactCallback(forget_read_only, nullptr); }

}  // namespace streams::pg
