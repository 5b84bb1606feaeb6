#include "pg/server.h"

#include "apply/table/stamped_leaf.h"

#include "apply/conflict/conflict_log.h"
#include "apply/table/row_failures.h"
#include "pg/identity.h"
#include "pg/names.h"

namespace streams::apply {
namespace {

[[noreturn]] void yield_to_rival() { throw try_again("another transaction is writing the same key"); }

void remove_or_yield(const stamps::Tombstones::Entry& entry) {
  if (!stamps::Tombstones::remove(entry)) yield_to_rival();
}

std::vector<stamps::Tombstones::Entry> read_settled(const stamps::Tombstones& tombstones) {
  std::vector<stamps::Tombstones::Entry> entries = tombstones.read();
  if (std::ranges::any_of(entries, &stamps::Tombstones::Entry::is_unsettled)) yield_to_rival();
  return entries;
}

}  // namespace

StampedLeaf::StampedLeaf(Leaf& leaf, TablePlan& plan, const WritePolicy& policy, const format::Table& source, Rows rows)
    : leaf_(leaf),
      plan_(plan),
      policy_(policy),
      rows_(std::move(rows)),
      table_(stamps::StampedTable::of(leaf.table->relation())) {
  if (policy.is_in_group) leaf.table->check_foreign_keys();
  if (table_->key_attributes.empty()) return;
  const auto is_sent = [&](int attribute) { return planned(attribute).source >= 0; };
  if (!source.logs_whole_rows || !is_sent(table_->stamp_attribute) ||
      !std::ranges::all_of(table_->key_attributes, is_sent)) {
    throw Failure(sqlstate::kNotReady,
                  cat("table ", pg::name_of_table(plan.table_id),
                      " has automatic conflict resolution here, but not at the source"),
                  "Call apply_adm.add_auto_cdr there too. Then delete this error, and compare the table.");
  }
  index_ = IndexSearch::all_for(*leaf.table, table_->key_attributes);
  index_name_ = index_.at(0).name();
}

void StampedLeaf::close() {
  pg::call([&] { std::ranges::for_each(index_, &IndexSearch::close); });
}

const FormData_pg_attribute& StampedLeaf::column(int attribute) const {
  return *TupleDescAttr(RelationGetDescr(leaf_.table->relation()), attribute);
}

// A large value that an update has left alone is only in its old row.
NullableDatum StampedLeaf::value(Side side, int attribute) const {
  NullableDatum result{0, true};
  if (side == Side::Local) {
    result.value = pg::call([&] { return slot_getattr(leaf_.table->found_row(), attribute + 1, &result.isnull); });
    return result;
  }
  TablePlan::Column& from = planned(attribute);
  if (from.source < 0) return result;
  const bool is_new = side == Side::New && (change_->old_row.empty() || change_->new_row[from.source].is_known());
  const format::Value& sent = (is_new ? change_->new_row : change_->old_row)[from.source];
  if (!sent.is_known()) throw missing_key();
  pg::run_as_if(from.reader.may_run_checks(), leaf_.table->owner(),
                [&] { result.value = pg::call([&] { return from.reader.read_unchecked(sent, &result.isnull); }); });
  return result;
}

stamps::Stamp StampedLeaf::stamp_of(Side side) const {
  const NullableDatum stamp = value(side, table_->stamp_attribute);
  return stamp.isnull ? stamps::kUnstamped : DatumGetInt64(stamp.value);
}

stamps::StampedTable::Key StampedLeaf::key_of(Side side) const {
  return table_->key_from([&](int attribute) {
    const NullableDatum part = value(side, attribute);
    if (part.isnull) throw missing_key();
    return part;
  });
}

// The capture has put a delete's own stamp into its old row.
bool StampedLeaf::apply(const format::Change& change, const format::Transaction& transaction) {
  using enum format::Command;
  if (index_.empty() && change.command == Insert) return false;
  if (index_.empty() || (change.command != Insert && change.old_row.empty())) throw missing_key();
  change_ = &change;
  transaction_ = &transaction;
  const Side side = change.command == Delete ? Side::Old : Side::New;
  Write write{change.command, stamp_of(side), key_of(side)};
  if (change.command == Update) {
    if (auto former = key_of(Side::Old); !table_->is_same(former, write.key)) {
      settle({Delete, write.stamp, std::move(former)});
      write.command = Insert;
    }
  }
  settle(write);
  return true;
}

void StampedLeaf::settle(const Write& write) {
  const stamps::Tombstones tombstones(*table_, write.key);
  for (;; refresh_snapshot()) {
    std::optional<Found> found = find(write, tombstones);
    const bool is_done = found && try_to_settle(write, tombstones, std::move(*found));
    ExecClearTuple(leaf_.table->found_row());
    if (is_done) return;
    if (IsolationUsesXactSnapshot()) yield_to_rival();
    pg::check_interrupts();
  }
}

bool StampedLeaf::search(const Write& write, Snapshot snapshot) {
  const auto count = static_cast<std::size_t>(RelationGetNumberOfAttributes(leaf_.table->relation()));
  const pg::RoleScope role(leaf_.table->owner());
  const std::function<bool()> any = [] { return true; };
  const bool is_found = pg::call([&] {
    const RowValues key{static_cast<Datum*>(palloc(count * sizeof(Datum))), static_cast<bool*>(palloc0(count))};
    for (std::size_t i = 0; i < write.key.size(); ++i) key.values[table_->key_attributes[i]] = write.key[i];
    return index_.front().run(*leaf_.table, key, UINT64_MAX, any, snapshot).is_found;
  });
  role.leave();
  return is_found;
}

// Whatever the snapshot shows. It waits for a transaction that is writing one.
bool StampedLeaf::has_any_row(const Write& write) {
  SnapshotData dirty{};
  InitDirtySnapshot(dirty);
  if (!search(write, &dirty)) return false;
  if (const TransactionId writer = TransactionIdIsValid(dirty.xmin) ? dirty.xmin : dirty.xmax;
      TransactionIdIsValid(writer)) {
    pg::call([&] { XactLockTableWait(writer, nullptr, nullptr, XLTW_None); });
  }
  return true;
}

// Empty if the snapshot is too old to tell. A row is left in the table's found_row().
std::optional<StampedLeaf::Found> StampedLeaf::find(const Write& write, const stamps::Tombstones& tombstones) {
  // An insert mostly finds nothing, and is spared the second search.
  const bool is_insert = write.command == format::Command::Insert;
  if (!is_insert || has_any_row(write)) {
    if (search(write, GetActiveSnapshot())) {
      if (!leaf_.table->make_sure_of_found_row()) return std::nullopt;
      return Found{true, stamp_of(Side::Local), {}};
    }
    if (is_insert || has_any_row(write)) return std::nullopt;
  }
  Found found{false, std::nullopt, read_settled(tombstones)};
  for (const stamps::Tombstones::Entry& entry : found.tombstones) {
    if (entry.counter == 0) found.stamp = std::max(found.stamp.value_or(0), entry.stamp);
  }
  return found;
}

// False if the row has been changed meanwhile, and nothing was written.
bool StampedLeaf::try_to_settle(const Write& write, const stamps::Tombstones& tombstones, Found found) {
  const bool is_delete = write.command == format::Command::Delete;
  const bool does_win = stamps::wins(write.stamp, found.stamp);
  if (found.has_row && write.command == format::Command::Insert && write.stamp == stamps::kUnstamped) {
    throw Failure("23505", cat("a row of table ", pg::name_of_table(plan_.table_id),
                               " has the same key, and no stamp tells which is later"));
  }
  const bool must_log = is_conflict(write, found, does_win);
  // A lone update can be repeated if the row has changed. For anything more, the row must stay as it is.
  const bool is_lone_update = !must_log && !is_delete && found.has_row && is_of_rows_life();
  if (found.has_row && !is_lone_update && !leaf_.table->lock_found_row()) return false;
  if (must_log) log_conflict(write, found, does_win);
  if (!does_win && (is_delete || table_->counters.empty())) return true;

  const std::vector<std::optional<Tally>> tallies = count(write, tombstones, found, does_win);
  for (const stamps::Tombstones::Entry& entry : found.tombstones) {
    if (does_win && !found.has_row && entry.counter == 0) remove_or_yield(entry);
  }
  // A capture that passes the delete on needs the tombstone first.
  if (is_delete) tombstones.add(write.stamp);
  if ((found.has_row || (does_win && !is_delete)) && !write_row(write, found, does_win, tallies)) return false;
  if (!found.has_row) check_was_alone(write, tombstones, found, does_win && !is_delete);
  return true;
}

bool StampedLeaf::is_of_rows_life() const {
  return std::ranges::all_of(table_->counters, [&](const stamps::StampedTable::Counter& counter) {
    const NullableDatum life = value(Side::New, counter.life_attribute);
    return !life.isnull && DatumGetInt64(life.value) == tally_in_row(counter).life;
  });
}

StampedLeaf::Tally StampedLeaf::tally_in_row(const stamps::StampedTable::Counter& counter) const {
  const NullableDatum life = value(Side::Local, counter.life_attribute);
  return {life.isnull ? stamps::life_before_counter(stamp_of(Side::Local)) : DatumGetInt64(life.value),
          stamps::Amount::of(value(Side::Local, counter.attribute), column(counter.attribute))};
}

// Puts aside what does not belong in the row any more. Returns what does, for each counter.
std::vector<std::optional<StampedLeaf::Tally>> StampedLeaf::count(const Write& write,
                                                                  const stamps::Tombstones& tombstones, Found& found,
                                                                  bool does_win) {
  std::vector<std::optional<Tally>> tallies;
  for (const stamps::StampedTable::Counter& counter : table_->counters) {
    const auto amount = [&](Side side) {
      return stamps::Amount::of(value(side, counter.attribute), column(counter.attribute));
    };
    stamps::Stamp newest = std::max(write.stamp, found.stamp.value_or(0));
    const auto take_aside = [&](stamps::Life life) -> std::optional<Tally> {
      if (found.has_row) found.tombstones = read_settled(tombstones);
      for (const stamps::Tombstones::Entry& entry : found.tombstones) {
        if (entry.counter != counter.number || entry.tally.life != life) continue;
        remove_or_yield(entry);
        newest = std::max(newest, entry.stamp);
        return entry.tally;
      }
      return std::nullopt;
    };
    const std::optional<Tally> in_row = found.has_row ? std::optional(tally_in_row(counter)) : std::nullopt;
    stamps::Counted<stamps::Amount> counted{std::nullopt, in_row};
    if (write.command != format::Command::Delete) {
      const NullableDatum life = value(Side::New, counter.life_attribute);
      const stamps::CounterChange<stamps::Amount> change{
          life.isnull ? std::nullopt : std::optional(DatumGetInt64(life.value)), write.stamp,
          write.command == format::Command::Update ? amount(Side::Old) : std::nullopt, amount(Side::New)};
      counted = stamps::count(change, does_win, in_row, take_aside);
    }
    if (counted.put_aside) tombstones.add(newest, counter.number, *counted.put_aside);
    tallies.push_back(counted.in_row);
  }
  return tallies;
}

bool StampedLeaf::write_row(const Write& write, const Found& found, bool does_win,
                            std::span<const std::optional<Tally>> tallies) {
  using enum format::Command;
  format::Change taken{write.command == Delete ? Delete : found.has_row ? Update : Insert, change_->table};
  if (taken.command == Delete) {
    rows_.prepare(taken);
    return leaf_.table->remove();
  }
  // The winner writes all columns. But where it follows the row here, a large value need not be written again.
  std::vector<format::Value> values(change_->new_row.begin(), change_->new_row.end());
  if (!does_win) {
    std::ranges::fill(values, format::Value{});
  } else if (found.has_row && write.command == Update && stamp_of(Side::Old) == found.stamp) {
    taken.old_row = change_->old_row;
  } else {
    for (std::size_t i = 0; i < change_->old_row.size(); ++i) {
      if (!values[i].is_known()) values[i] = change_->old_row[i];
    }
  }
  taken.new_row = values;
  if (found.has_row) leaf_.load_found_row(rows_.values);
  rows_.prepare(taken);

  const auto set = [&](int attribute, NullableDatum content) {
    rows_.values.values[leaf_.target_attributes[attribute]] = content.value;
    rows_.values.nulls[leaf_.target_attributes[attribute]] = content.isnull;
  };
  for (std::size_t i = 0; i < tallies.size(); ++i) {
    const stamps::StampedTable::Counter& counter = table_->counters[i];
    const NullableDatum total = stamps::Amount::as_value(tallies[i].value().total, column(counter.attribute));
    if (ValueReader& reader = planned(counter.attribute).reader; reader.has_checks()) {
      pg::run_as(leaf_.table->owner(), [&] { pg::call([&] { reader.check(total.value, total.isnull); }); });
    }
    set(counter.attribute, total);
    if (does_win) set(counter.life_attribute, value(Side::New, counter.life_attribute));
  }
  TupleTableSlot* row = leaf_.table->new_row();
  leaf_.store(rows_.values, row);
  if (found.has_row) return leaf_.table->update(row);
  insert(row);
  return true;
}

void StampedLeaf::insert(TupleTableSlot* row) {
  try {
    leaf_.table->insert(row);
  } catch (const pg::ServerError& error) {
    const char* constraint = error.data->constraint_name;
    if (error.sqlstate == "23505" && constraint != nullptr && constraint == index_name_) yield_to_rival();
    throw;
  }
}

void StampedLeaf::check_was_alone(const Write& write, const stamps::Tombstones& tombstones, const Found& found,
                                  bool has_inserted) {
  if (!has_inserted) {
    SnapshotData dirty{};
    InitDirtySnapshot(dirty);
    if (search(write, &dirty)) yield_to_rival();
    // That search can miss a row that is updated meanwhile.
    refresh_snapshot();
    if (search(write, GetActiveSnapshot())) yield_to_rival();
  }
  for (stamps::Tombstones::Entry& entry : read_settled(tombstones)) {
    const auto is_same = [&](stamps::Tombstones::Entry known) { return ItemPointerEquals(&known.place, &entry.place); };
    if (!entry.is_own && std::ranges::none_of(found.tombstones, is_same)) yield_to_rival();
  }
}

// Whether any values lose.
bool StampedLeaf::is_conflict(const Write& write, const Found& found, bool does_win) {
  if (!found.has_row) {
    return write.command == format::Command::Update ? found.stamp.has_value()
                                                    : write.command == format::Command::Insert && !does_win;
  }
  if (!does_win || write.command == format::Command::Insert) return true;
  if (change_->command == format::Command::Update) return stamp_of(Side::Old) != found.stamp;
  std::vector<int> compared;
  for (int i = 0; i < std::ssize(leaf_.target_attributes); ++i) {
    if (leaf_.target_attributes[i] >= 0 && planned(i).is_written && !table_->is_own_column(i))
      compared.push_back(leaf_.target_attributes[i]);
  }
  leaf_.load_found_row(rows_.values);
  bool differs = false;
  pg::run_as(leaf_.table->owner(),
             [&] { differs = Conflict(plan_, rows_.target, *change_, rows_.values).detect(compared); });
  return differs;
}

std::string StampedLeaf::json_of(Side side) const {
  ShownRow row;
  for (int i = 0; i < std::ssize(leaf_.target_attributes); ++i) {
    if (leaf_.target_attributes[i] >= 0 && planned(i).source >= 0 && !table_->is_own_column(i))
      row.add(column(i), value(side, i));
  }
  return row.as_json();
}

void StampedLeaf::log_conflict(const Write& write, const Found& found, bool does_win) {
  static const ConflictList method{ConflictList::Method::Maximum, "AUTO_CDR", std::string(stamps::kStampColumn), 0, {}};
  ShownRow key;
  for (std::size_t i = 0; i < write.key.size(); ++i) key.add(column(table_->key_attributes[i]), {write.key[i], false});
  log_resolution(policy_, *transaction_, plan_.table_id, key,
                 {&method, does_win ? "SOURCE" : "DESTINATION", change_->old_row.empty() ? "{}" : json_of(Side::Old),
                  change_->new_row.empty() ? "{}" : json_of(Side::New), found.has_row ? json_of(Side::Local) : "{}"});
}

}  // namespace streams::apply
