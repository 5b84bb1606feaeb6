#pragma once

#include "apply/router.h"

namespace streams::apply {

// Whether work may be saved in ways that make an error hard to place.
enum class Pace { Fast, Careful };

// Applies one source table's row changes to its table here, for one local transaction.
class Target {
 public:
  Target(OpenTables& tables, const core::Table& source, std::span<const core::TableName> names, Oid user);
  void close() { router_.close(); }

  const TablePlan& plan() const { return plan_; }

  // Whether a change may run code that reads other rows.
  bool may_observe() const { return table_.has_triggers() || plan_.has_volatile_default || router_.is_partitioned(); }

  // Allocates in the current memory context, which the caller resets afterwards.
  void apply(const core::Change& change, Pace pace);

 private:
  void check_rights(core::Command command);
  void insert(const core::Change& change, Pace pace);
  void update_or_delete(const core::Change& change);
  bool change_found_row(const core::Change& change, Leaf& leaf);
  Leaf* find(const core::Change& change, bool is_lenient);
  bool find_in(Leaf& leaf, const core::Change& change, bool is_lenient);
  void read_key(const core::Change& change, int attribute);
  void read_new_values(const core::Change& change);
  void prepare_to_write(Leaf& leaf);
  RowValues allocate_row(std::size_t attributes) const;
  [[noreturn]] void refuse_missing_row(const core::Change& change);

  OpenTables& tables_;
  Oid user_;
  Relation opened_ = nullptr;
  TablePlan& plan_;
  OpenTable& table_;
  Router router_;
  std::vector<ExprState*> defaults_;
  RowValues key_;
  RowValues row_;
  AclMode checked_rights_ = 0;
};

// Throws unless the user has the right to the table, and is not subject to its row security.
void check_table_right(Relation table, Oid user, AclMode right, std::string_view command);

}  // namespace streams::apply
