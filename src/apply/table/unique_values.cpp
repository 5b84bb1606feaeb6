#include "pg/server.h"

#include "apply/table/unique_values.h"

#include "apply/table/sorted_entries.h"
#include "pg/identity.h"
#include "table_code/code_settings.h"
#include "table_code/setting_dependence.h"

extern "C" {
#include "access/nbtree.h"
}

namespace streams::apply {
namespace {

bool have_same_value(Relation index, IndexTuple one, IndexTuple other) {
  for (AttrNumber number = 1; number <= IndexRelationGetNumberOfKeyAttributes(index); ++number) {
    bool is_one_null = false;
    bool is_other_null = false;
    const Datum left = index_getattr(one, number, RelationGetDescr(index), &is_one_null);
    const Datum right = index_getattr(other, number, RelationGetDescr(index), &is_other_null);
    if (is_one_null != is_other_null) return false;
    if (!is_one_null && DatumGetInt32(FunctionCall2Coll(index_getprocinfo(index, number, BTORDER_PROC),
                                                        index->rd_indcollation[number - 1], left, right)) != 0) {
      return false;
    }
  }
  return true;
}

// Who has had one value so far. Until a change takes it, any row may have had it from before.
class Holder {
 public:
  bool take(std::uint64_t row) {
    row_ = row;
    was_taken_ = true;
    return !std::exchange(is_held_, true);
  }
  bool release(std::uint64_t row) { return (std::exchange(is_held_, false) && row_ == row) || !was_taken_; }

 private:
  std::uint64_t row_ = 0;
  bool is_held_ = false;
  bool was_taken_ = false;
};

}  // namespace

void UniqueValues::watch(Oid table, std::vector<Oid> indexes) {
  if (const auto known = watched_.find(table); known != watched_.end() && known->second != indexes) {
    settle(table, known->second);
    watched_.erase(known);
  }
  if (indexes.empty()) return;
  if (!memory_) memory_.emplace();
  watched_[table] = std::move(indexes);
}

void UniqueValues::release(Relation index, Datum* values, bool* nulls, const Turn& turn) {
  note(index, values, nulls, {turn.position, turn.row.before, nullptr}, {});
}

void UniqueValues::take(Relation index, Datum* values, bool* nulls, const Turn& turn, ItemPointerData row) {
  note(index, values, nulls, {turn.position, turn.row.after, nullptr}, row);
}

void UniqueValues::note(Relation index, Datum* values, bool* nulls, Event event, ItemPointerData row) {
  event.entry = index_form_tuple_context(RelationGetDescr(index), values, nulls, memory_.value().context());
  event.entry->t_tid = row;
  events_[RelationGetRelid(index)].push_back(event);
  bytes_ += sizeof event + IndexTupleSize(event.entry);
}

void UniqueValues::settle() {
  if (bytes_ == 0) return;
  for (const auto& [table, indexes] : watched_) settle(table, indexes);
  memory_.value().reset();
  bytes_ = 0;
}

void UniqueValues::settle(Oid table_id, std::span<const Oid> indexes) {
  for (const Oid index_id : indexes) {
    auto waiting = events_.extract(index_id);
    if (waiting.empty()) continue;
    // An update releases before it takes.
    std::ranges::stable_sort(waiting.mapped(), {}, &Event::position);
    Relation table = pg::call([&] { return table_open(table_id, NoLock); });
    Relation index = pg::call([&] { return index_open(index_id, RowExclusiveLock); });
    pg::run_as(table->rd_rel->relowner, [&] {
      if (table_code::dependence_of_table(table_id) != table_code::Dependence::None) {
        table_code::use_code_settings(table_code::code_owner_of(table));
      }
      if (write(table, index, waiting.mapped())) return;
      throw Failure("23505", cat("two rows may have one value of index \"", RelationGetRelationName(index), "\""));
    });
    pg::call([&] {
      index_close(index, RowExclusiveLock);
      table_close(table, NoLock);
    });
  }
}

// Equal values are sorted by where their rows are stored, so an event's number stands in for that place.
bool UniqueValues::write(Relation table, Relation index, std::span<const Event> events) {
  const pg::Arena sort_memory;
  const pg::MemoryScope scope(sort_memory);
  return pg::call([&] {
    IndexInfo* info = BuildDummyIndexInfo(index);
    const Event* previous = nullptr;
    Holder holder;
    const auto take_turn = [&](EntryValues& values, const Event& event) {
      if (previous != nullptr && !have_same_value(index, previous->entry, event.entry)) holder = {};
      previous = &event;
      if (!ItemPointerIsValid(&event.entry->t_tid)) return holder.release(event.row);
      // The usual check would let the entry pass if its own row had been changed again since.
      return holder.take(event.row) && values.insert(table, index, info, &event.entry->t_tid, UNIQUE_CHECK_PARTIAL);
    };
    EntryValues entry;
    if (events.size() == 1) {
      entry.read(index, events.front().entry);
      return take_turn(entry, events.front());
    }
    SortedEntries sorted(table, index);
    for (BlockNumber number = 0; number < events.size(); ++number) {
      ItemPointerData stand_in;
      ItemPointerSet(&stand_in, number, FirstOffsetNumber);
      entry.read(index, events[number].entry);
      sorted.add(entry, stand_in);
    }
    return sorted.drain([&](EntryValues& values, ItemPointer stand_in) {
      return take_turn(values, events[ItemPointerGetBlockNumber(stand_in)]);
    });
  });
}

}  // namespace streams::apply
