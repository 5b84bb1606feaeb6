#include "pg/server.h"

#include "apply/settings/apply_context.h"

#include "pg/lock.h"
#include "apply/queries.h"

namespace streams::apply {
namespace {

// Such as a subscription's. Nothing tells of a new one, so this is asked for each local transaction.
bool has_slot_of_another_plugin() {
  const pg::LockGuard lock(ReplicationSlotControlLock, LW_SHARED);
  for (int i = 0; i < max_replication_slots; ++i) {
    ReplicationSlot& slot = ReplicationSlotCtl->replication_slots[i];
    if (slot.in_use && slot.data.database == MyDatabaseId && namestrcmp(&slot.data.plugin, "pg_streams") != 0) {
      return true;
    }
  }
  return false;
}

}  // namespace

ApplyContext::ApplyContext(std::int32_t apply_id) : id(apply_id), parameters(apply_id) {
  std::optional<queries::ApplyRow> row = queries::apply_row(id);
  if (!row) throw Failure(sqlstate::kUndefinedObject, "the apply has been dropped");
  user = row->user;
  source_database = std::move(row->source_database);
  instantiation_key = std::move(row->instantiation_key);
  if (OidIsValid(row->server)) far_end = {row->link_name, row->server, user, row->object_name};
  tag = std::move(row->tag);
  may_be_captured = row->may_be_captured;
  members = row->members;
  allows_duplicate_rows = parameters.flag("ALLOW_DUPLICATE_ROWS");
  compares_key_only = parameters.flag("COMPARE_KEY_ONLY");
  handlers = HandlerBook(id, user);
}

bool ApplyContext::is_passed_on() const { return may_be_captured || has_slot_of_another_plugin(); }

}  // namespace streams::apply
