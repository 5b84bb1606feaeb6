// Writing changes to a table under automatic conflict resolution. stamps/rule.h decides, and stamps/tombstones.h tells
// how races for a key with no row are found.
//
// A conflict is no error here, so both paces resolve them alike.
#pragma once

#include "apply/mapping/shown_row.h"
#include "apply/settings/write_policy.h"
#include "apply/table/router.h"
#include "stamps/tombstones.h"

namespace streams::apply {

// For one leaf and one local transaction. Attributes are the leaf's.
class StampedLeaf {
 public:
  // The part of the target.
  struct Rows {
    Relation target;
    // In the target's order.
    RowValues values;
    // Readies the leaf for a write. Except for a delete, it then puts the change's new values over `values`.
    std::function<void(const format::Change&)> prepare;
  };

  // Throws unless the source sends what the rule needs.
  StampedLeaf(Leaf& leaf, TablePlan& plan, const WritePolicy& policy, const format::Table& source, Rows rows);
  void close();

  // False if it is an insert into a table with no key, which needs no rule.
  bool apply(const format::Change& change, const format::Transaction& transaction);

 private:
  enum class Side { Old, New, Local };
  using Entries = std::vector<stamps::Tombstones::Entry>;
  using Tally = stamps::Tally<stamps::Amount>;

  // What a change does to one key. An update of the key is a delete and an insert.
  struct Write {
    format::Command command;
    stamps::Stamp stamp;
    stamps::StampedTable::Key key;
  };

  // What the key has here.
  struct Found {
    bool has_row = false;
    std::optional<stamps::Stamp> stamp;
    Entries tombstones;
  };

  void settle(const Write& write);
  bool try_to_settle(const Write& write, const stamps::Tombstones& tombstones, Found found);
  std::optional<Found> find(const Write& write, const stamps::Tombstones& tombstones);
  bool search(const Write& write, Snapshot snapshot);
  bool has_any_row(const Write& write);
  std::vector<std::optional<Tally>> count(const Write& write, const stamps::Tombstones& tombstones, Found& found,
                                          bool does_win);
  Tally tally_in_row(const stamps::StampedTable::Counter& counter) const;
  bool is_of_rows_life() const;
  bool write_row(const Write& write, const Found& found, bool does_win, std::span<const std::optional<Tally>> tallies);
  void insert(TupleTableSlot* row);
  void check_was_alone(const Write& write, const stamps::Tombstones& tombstones, const Found& found, bool has_inserted);
  bool is_conflict(const Write& write, const Found& found, bool does_win);
  void log_conflict(const Write& write, const Found& found, bool does_win);

  TablePlan::Column& planned(int attribute) const { return plan_.columns[leaf_.target_attributes[attribute]]; }
  const FormData_pg_attribute& column(int attribute) const;
  NullableDatum value(Side side, int attribute) const;
  stamps::Stamp stamp_of(Side side) const;
  stamps::StampedTable::Key key_of(Side side) const;
  std::string json_of(Side side) const;

  Leaf& leaf_;
  TablePlan& plan_;
  const WritePolicy& policy_;
  Rows rows_;
  std::shared_ptr<const stamps::StampedTable> table_;
  // Empty if the table has no key.
  std::vector<IndexSearch> index_;
  std::string index_name_;
  // The one that is being applied.
  const format::Change* change_ = nullptr;
  const format::Transaction* transaction_ = nullptr;
};

}  // namespace streams::apply
