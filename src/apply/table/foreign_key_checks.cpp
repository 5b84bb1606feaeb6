#include "pg/server.h"

#include "apply/table/foreign_key_checks.h"
#include "pg/triggers.h"

namespace streams::apply {

bool ForeignKeyCheck::has_any(Relation table) {
  return std::ranges::any_of(pg::triggers_in(table->trigdesc),
                             [](const Trigger& each) { return RI_FKey_trigger_type(each.tgfoid) != RI_TRIGGER_NONE; });
}

void ForeignKeyCheck::note_all(Relation table, TupleTableSlot* old_row, TupleTableSlot* new_row,
                               std::vector<ForeignKeyCheck>& checks) {
  const int event = old_row == nullptr   ? TRIGGER_TYPE_INSERT
                    : new_row == nullptr ? TRIGGER_TYPE_DELETE
                                         : TRIGGER_TYPE_UPDATE;
  for (Trigger& trigger : pg::triggers_in(table->trigdesc)) {
    const int kind = RI_FKey_trigger_type(trigger.tgfoid);
    if (kind == RI_TRIGGER_NONE || (trigger.tgtype & event) == 0 || trigger.tgenabled == TRIGGER_DISABLED) continue;
    const auto is_needed = kind == RI_TRIGGER_PK ? RI_FKey_pk_upd_check_required : RI_FKey_fk_upd_check_required;
    if (event == TRIGGER_TYPE_UPDATE && !is_needed(&trigger, table, old_row, new_row)) continue;
    checks.push_back({RelationGetRelid(table), trigger.tgoid, (kind == RI_TRIGGER_PK ? old_row : new_row)->tts_tid});
  }
}

void ForeignKeyCheck::run(Relation relation, TupleTableSlot* slot) const {
  const std::span<Trigger> triggers = pg::triggers_in(relation->trigdesc);
  const auto found = std::ranges::find(triggers, trigger, &Trigger::tgoid);
  if (found == triggers.end()) return;
  Trigger copy = *found;
  const bool is_parent = RI_FKey_trigger_type(copy.tgfoid) == RI_TRIGGER_PK;
  pg::call([&] {
    ItemPointerData place = row;
    table_tuple_fetch_row_version(relation, &place, SnapshotAny, slot);
    TriggerData event{};
    event.type = T_TriggerData;
    event.tg_event =
        TRIGGER_EVENT_ROW | TRIGGER_EVENT_AFTER | (is_parent ? TRIGGER_EVENT_DELETE : TRIGGER_EVENT_INSERT);
    event.tg_relation = relation;
    event.tg_trigger = &copy;
    event.tg_trigslot = slot;
    FunctionCallInfoBaseData call{};
    call.context = reinterpret_cast<Node*>(&event);
    is_parent ? RI_FKey_noaction_del(&call) : RI_FKey_check_ins(&call);
    ExecClearTuple(slot);
  });
}

}  // namespace streams::apply
