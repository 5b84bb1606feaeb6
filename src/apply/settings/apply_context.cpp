#include "pg/server.h"

#include "apply/settings/apply_context.h"

#include "pg/lock.h"
#include "pg/query.h"

namespace streams::apply {
namespace {

// Such as a subscription's. Nothing tells of a new one, so this is asked for each local transaction.
bool has_slot_of_another_plugin() {
  const pg::HeldLock lock(ReplicationSlotControlLock, LW_SHARED);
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
  const auto rows = pg::query<Oid, std::string, std::string, bool>(
      R"(SELECT run_as, source_database, tag,
                EXISTS (SELECT FROM streams_catalog.capture_scope
                        WHERE NOT is_negative AND (include_tagged_lcr OR coalesce(apply.tag, '') = ''))
         FROM streams_catalog.apply JOIN streams_catalog.process USING (process_id) WHERE process_id = $1)",
      id);
  if (rows.empty()) throw Failure(sqlstate::kUndefinedObject, "the apply has been dropped");
  std::tie(user, source_database, tag, may_be_captured) = rows.front();
  allows_duplicate_rows = parameters.flag("ALLOW_DUPLICATE_ROWS");
  compares_key_only = parameters.flag("COMPARE_KEY_ONLY");
  handlers = HandlerBook(id, user);
}

bool ApplyContext::is_passed_on() const { return may_be_captured || has_slot_of_another_plugin(); }

}  // namespace streams::apply
