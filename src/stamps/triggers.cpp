// streams.stamp_row, the function of a stamped table's triggers.
#include "pg/server.h"

#include "pg/compat.h"
#include "pg/function.h"
#include "pg/names.h"
#include "stamps/clock.h"
#include "stamps/statements.h"
#include "stamps/tombstones.h"
#include "pg/triggers.h"

namespace streams::stamps {
namespace {

NullableDatum value_in(TupleTableSlot* row, int attribute) {
  pg::call([&] { slot_getallattrs(row); });
  return {row->tts_values[attribute], row->tts_isnull[attribute]};
}

// Updates a row, unless it is gone, and fires only the triggers of its constraints.
void raise_stamp(Relation relation, ItemPointerData place, int attribute, Stamp stamp) {
  pg::call([&] {
    CommandCounterIncrement();
    TableScanDesc scan = table_beginscan_tid(relation, SnapshotSelf);
    table_tuple_get_latest_tid(scan, &place);
    table_endscan(scan);
    EState* estate = CreateExecutorState();
    MemoryContext outer = MemoryContextSwitchTo(estate->es_query_cxt);
    TupleTableSlot* found = table_slot_create(relation, &estate->es_tupleTable);
    if (table_tuple_fetch_row_version(relation, &place, SnapshotSelf, found)) {
      pg::init_range_table(estate, relation, bms_make_singleton(attribute + 1 - FirstLowInvalidHeapAttributeNumber));
      ResultRelInfo* info = makeNode(ResultRelInfo);
      InitResultRelInfo(info, relation, 1, nullptr, 0);
      for (Trigger& trigger : pg::triggers_in(info->ri_TrigDesc)) {
        if (!OidIsValid(trigger.tgconstrindid)) trigger.tgenabled = TRIGGER_DISABLED;
      }
      info->ri_TrigDesc->trig_update_before_row = false;
      estate->es_opened_result_relations = lappend(NIL, info);
      ExecOpenIndices(info, false);
      TupleTableSlot* row = ExecInitExtraTupleSlot(estate, RelationGetDescr(relation), &TTSOpsVirtual);
      ExecCopySlot(row, found);
      row->tts_values[attribute] =
          Int64GetDatum(std::max(stamp, DatumGetInt64(row->tts_values[attribute]) + stamp_at(1, 0)));
      PushCopiedSnapshot(GetTransactionSnapshot());
      UpdateActiveSnapshotCommandId();
      estate->es_snapshot = GetActiveSnapshot();
      estate->es_output_cid = GetCurrentCommandId(true);
      AfterTriggerBeginQuery();
      ExecSimpleRelationUpdate(info, estate, nullptr, found, row);
      AfterTriggerEndQuery(estate);
      PopActiveSnapshot();
      ExecCloseResultRelations(estate);
      ExecCloseRangeTableRelations(estate);
    }
    ExecResetTupleTable(estate->es_tupleTable, false);
    MemoryContextSwitchTo(outer);
    FreeExecutorState(estate);
  });
}

// One row that the application writes.
class LocalWrite {
 public:
  LocalWrite(const StampedTable& table, const TriggerData& event)
      : table_(table),
        event_(event),
        old_(TRIGGER_FIRED_BY_INSERT(event.tg_event) ? nullptr : event.tg_trigslot),
        new_(TRIGGER_FIRED_BY_INSERT(event.tg_event) ? event.tg_trigslot : event.tg_newslot) {}

  // Returns the row to go on with.
  HeapTuple stamp() {
    if (old_ != nullptr && table_.key_attributes.empty()) {
      throw Failure(sqlstate::kFeatureNotSupported,
                    cat("table ", name(), " has no key, so its rows cannot be changed in several databases"),
                    "Give it a primary key that is not DEFERRABLE. Until then it takes only inserts.");
    }
    if (old_ == nullptr) check_is_unset(table_.stamp_attribute);
    const Stamp now = next_stamp();
    const Stamp stamp = old_ == nullptr ? now : stamp_after(stamp_in(old_), now);
    if (TRIGGER_FIRED_BY_DELETE(event_.tg_event)) {
      bury_old_row(stamp);
      return event_.tg_trigtuple;
    }
    const int count = RelationGetNumberOfAttributes(event_.tg_relation);
    pg::call([&] {
      slot_getallattrs(new_);
      values_ =
          static_cast<Datum*>(std::memcpy(palloc(count * sizeof(Datum)), new_->tts_values, count * sizeof(Datum)));
      nulls_ = static_cast<bool*>(std::memcpy(palloc(count), new_->tts_isnull, count));
    });
    set(table_.stamp_attribute, {Int64GetDatum(stamp), false});
    for (const StampedTable::Counter& counter : table_.counters) count_change(counter, now);
    return pg::call([&] { return heap_form_tuple(RelationGetDescr(event_.tg_relation), values_, nulls_); });
  }

  // After the write, if it has given a key its row: see tombstones.h.
  void verify() const {
    if (table_.key_attributes.empty() || !has_new_key()) return;
    const Stamp stamp = stamp_in(new_);
    if (old_ != nullptr) bury_old_row(stamp);
    const StampedTable::Key key = key_in(new_);
    Stamp greatest = 0;
    for (const Tombstones::Entry& entry : Tombstones(table_, key).read()) {
      if (entry.counter != 0) continue;
      greatest = std::max(greatest, entry.stamp);
      // The row takes its place, unless the statement has gone on to delete that too.
      if (is_still_there()) Tombstones::remove(entry);
    }
    if (greatest < stamp) return;
    raise_stamp(event_.tg_relation, new_->tts_tid, table_.stamp_attribute, stamp_after(greatest, next_stamp()));
  }

 private:
  format::TableName name() const { return pg::name_of_table(RelationGetRelid(event_.tg_relation)); }
  const FormData_pg_attribute& column(int attribute) const {
    return *TupleDescAttr(RelationGetDescr(event_.tg_relation), attribute);
  }
  Stamp stamp_in(TupleTableSlot* row) const {
    const NullableDatum stamp = value_in(row, table_.stamp_attribute);
    return stamp.isnull ? kUnstamped : DatumGetInt64(stamp.value);
  }
  StampedTable::Key key_in(TupleTableSlot* row) const {
    return table_.key_from([&](int attribute) { return value_in(row, attribute); });
  }
  bool is_still_there() const {
    return pg::call([&] { return table_tuple_satisfies_snapshot(event_.tg_relation, new_, SnapshotSelf); });
  }
  void set(int attribute, NullableDatum value) {
    values_[attribute] = value.value;
    nulls_[attribute] = value.isnull;
  }

  // A NULL in the key fails later, by its constraint.
  bool has_new_key() const {
    const auto is_null = [&](int attribute) { return value_in(new_, attribute).isnull; };
    return old_ == nullptr || std::ranges::any_of(table_.key_attributes, is_null) ||
           !table_.is_same(key_in(old_), key_in(new_));
  }

  // An INSERT with no column list would silently give the stamp the value that is meant for a later column.
  void check_is_unset(int attribute) const {
    const NullableDatum given = value_in(new_, attribute);
    if (!table_.has_later_column || (!given.isnull && DatumGetInt64(given.value) >= kUnstamped)) return;
    throw Failure(sqlstate::kInvalidParameter,
                  cat("an INSERT into table ", name(), " gives a value to its column ", kStampColumn),
                  "Name the columns in the INSERT. Those that were added to the table come after that one.");
  }

  Tally<Amount> old_tally(const StampedTable::Counter& counter) const {
    const NullableDatum life = value_in(old_, counter.life_attribute);
    return {life.isnull ? life_before_counter(stamp_in(old_)) : DatumGetInt64(life.value),
            Amount::of(value_in(old_, counter.attribute), column(counter.attribute))};
  }

  void count_change(const StampedTable::Counter& counter, Stamp now) {
    const FormData_pg_attribute& counted = column(counter.attribute);
    const Tally<Amount> before = has_new_key() ? Tally<Amount>{now, std::nullopt} : old_tally(counter);
    const std::optional<Amount> after = Amount::of(value_in(new_, counter.attribute), counted);
    if (after ? !after->is_finite() : before.total.has_value()) {
      throw Failure(sqlstate::kInvalidParameter,
                    cat("column ", NameStr(counted.attname), " of table ", name(), " is a counter, and cannot become ",
                        after ? "infinite or NaN" : "NULL"),
                    "Other databases add the difference to their own value. Write a number.");
    }
    set(counter.life_attribute, {Int64GetDatum(before.life), false});
    // A sum has the decimals of its longest term, so it must have them here too.
    if (after && before.total)
      set(counter.attribute, Amount::as_value(*before.total + (*after - *before.total), counted));
  }

  void bury_old_row(Stamp stamp) const {
    const StampedTable::Key key = key_in(old_);
    const Tombstones tombstones(table_, key);
    for (const StampedTable::Counter& counter : table_.counters)
      tombstones.add(stamp, counter.number, old_tally(counter));
    tombstones.add(stamp);
  }

  const StampedTable& table_;
  const TriggerData& event_;
  TupleTableSlot* old_;
  TupleTableSlot* new_;
  Datum* values_ = nullptr;
  bool* nulls_ = nullptr;
};

}  // namespace

STREAMS_FUNCTION(stamp_row) {
  const auto* event = reinterpret_cast<const TriggerData*>(fcinfo->context);
  if (!CALLED_AS_TRIGGER(fcinfo) || !TRIGGER_FIRED_FOR_ROW(event->tg_event)) {
    throw Failure(sqlstate::kWrongObjectType, "streams.stamp_row serves only the triggers of apply_adm.add_auto_cdr");
  }
  HeapTuple unchanged = TRIGGER_FIRED_BY_UPDATE(event->tg_event) ? event->tg_newtuple : event->tg_trigtuple;
  const auto table = is_applications_write() ? StampedTable::of(event->tg_relation) : nullptr;
  if (!table) return PointerGetDatum(unchanged);
  const std::string_view trigger = event->tg_trigger->tgname;
  if (trigger == "~streams_stamp" && TRIGGER_FIRED_BEFORE(event->tg_event)) {
    return PointerGetDatum(LocalWrite(*table, *event).stamp());
  }
  if (TRIGGER_FIRED_AFTER(event->tg_event) && !TRIGGER_FIRED_BY_DELETE(event->tg_event))
    LocalWrite(*table, *event).verify();
  return PointerGetDatum(unchanged);
}

}  // namespace streams::stamps
