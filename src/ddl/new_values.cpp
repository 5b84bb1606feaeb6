#include "pg/server.h"

#include "ddl/new_values.h"

#include "ddl/queries.h"
#include "ddl/journal.h"
#include "ddl/renames.h"
#include "ddl/settings.h"
#include "pg/identity.h"
#include "pg/names.h"

extern "C" {
#include "catalog/pg_constraint.h"
}

namespace streams::ddl {
namespace {

using format::Command;
using pg::as;

template <typename Body>
void with_table(Oid id, Body&& body) {
  Relation table = pg::call([&] { return table_open(id, AccessShareLock); });
  body(table);
  pg::call([&] { table_close(table, NoLock); });
}

AttrNumber number_of(Oid table, const std::string& column) {
  return pg::call([&] { return get_attnum(table, column.c_str()); });
}

// What the rows that are older than the column have in it.
std::string missing_literal(Relation table, AttrNumber number) {
  std::string literal = "NULL";
  pg::run_as(GetUserId(), [&] {
    print_exactly_in_scope();
    bool is_null = true;
    const Datum value = pg::call([&] { return getmissingattr(RelationGetDescr(table), number, &is_null); });
    if (is_null) return;
    const char* text = pg::text_of(value, TupleDescAttr(RelationGetDescr(table), number - 1)->atttypid);
    literal = pg::call([&] { return quote_literal_cstr(text); });
  });
  return literal;
}

bool has_column(const Bitmapset* attributes, AttrNumber number) {
  return bms_is_member(number - FirstLowInvalidHeapAttributeNumber, attributes);
}

// The columns by which a destination finds the table's rows. Null if that takes them all.
const Bitmapset* key_of(Relation table) {
  const bool is_full = table->rd_rel->relreplident == REPLICA_IDENTITY_FULL;
  return pg::call([&] {
    return RelationGetIndexAttrBitmap(table, is_full ? INDEX_ATTR_BITMAP_PRIMARY_KEY : INDEX_ATTR_BITMAP_IDENTITY_KEY);
  });
}

bool is_in_key(Relation table, const std::string& column) {
  return has_column(key_of(table), number_of(RelationGetRelid(table), column));
}

bool may_remove_key(const AlterTableCmd& step, Relation table, Oid named_table) {
  if (step.subtype == AT_DropColumn) return is_in_key(table, step.name);
  if (step.subtype != AT_DropConstraint) return step.subtype == AT_ReplicaIdentity;
  return pg::call(
      [&] { return OidIsValid(get_constraint_index(get_relation_constraint_oid(named_table, step.name, true))); });
}

[[noreturn]] void refuse_referred_column(const std::string& column) {
  throw Failure(sqlstate::kFeatureNotSupported,
                cat("cannot replicate an ALTER TABLE that converts column ", pg::quoted(column),
                    ", which a foreign key refers to, and has an expression that a destination must not compute"),
                "Drop the foreign key before the statement, and add it again after it.");
}

// Whether updating the column row by row could break a unique index, by meeting a value that the destination has
// computed for another row. Random UUIDs cannot.
bool may_collide(Relation table, const ColumnExpression& expression) {
  const AttrNumber number = number_of(RelationGetRelid(table), expression.column);
  return expression.is_mutable && TupleDescAttr(RelationGetDescr(table), number - 1)->atttypid != UUIDOID &&
         has_column(pg::call([&] { return RelationGetIndexAttrBitmap(table, INDEX_ATTR_BITMAP_KEY); }), number);
}

bool has_captured_rows(Relation table) {
  return RelationIsPermanent(table) && queries::are_rows_captured(*subject_of_relation(RelationGetRelid(table)));
}

// By a scan, since row security could hide rows from a query.
std::uint64_t count_rows(Oid id) {
  return pg::call([&] {
    std::uint64_t count = 0;
    if (get_rel_relkind(id) != RELKIND_RELATION) return count;
    Relation table = table_open(id, AccessShareLock);
    Snapshot snapshot = RegisterSnapshot(GetLatestSnapshot());
    TableScanDesc scan = table_beginscan(table, snapshot, 0, nullptr);
    TupleTableSlot* row = table_slot_create(table, nullptr);
    for (; table_scan_getnextslot(scan, ForwardScanDirection, row); ++count) CHECK_FOR_INTERRUPTS();
    ExecDropSingleTupleTableSlot(row);
    table_endscan(scan);
    UnregisterSnapshot(snapshot);
    table_close(table, NoLock);
    return count;
  });
}

// Those that hold values of their own.
std::set<std::string> stored_columns(Relation table) {
  std::set<std::string> names;
  for (int i = 0; i < RelationGetNumberOfAttributes(table); ++i) {
    const Form_pg_attribute column = TupleDescAttr(RelationGetDescr(table), i);
    if (!column->attisdropped && column->attgenerated == '\0') names.insert(NameStr(column->attname));
  }
  return names;
}

void refuse_to_lose_columns(Oid table, const std::vector<std::string>& resent) {
  with_table(table, [&](Relation open) {
    for (const std::string& column : stored_columns(open)) {
      if (std::ranges::count(resent, column) > 0) continue;
      throw Failure(sqlstate::kNotReady,
                    cat("ALTER TABLE would lose the values of column ", pg::quoted(column), " of ",
                        pg::name_of_table(table), ": the source lacks it, and sends its rows anew"),
                    "Move the columns that only this database has to another table, retry the transaction with "
                    "apply_adm.execute_error, and put them back.");
    }
  });
}

void refuse_to_lose_rows(Oid table, const format::DdlRecord& record) {
  std::uint64_t rows = 0;
  for (const Oid id : descendants_of(table, AccessShareLock)) rows += count_rows(id);
  if (rows <= record.replaced_rows.value_or(0)) return;
  throw Failure(sqlstate::kNotReady,
                record.replaced_rows ? cat("ALTER TABLE would lose rows of ", pg::name_of_table(table),
                                           ": no key can carry its new values, so ", "the source's ",
                                           *record.replaced_rows, " rows would replace the ", rows, " here")
                                     : cat("ALTER TABLE cannot convert ", rows, " rows of ", pg::name_of_table(table),
                                           ": its USING clause calls a temporary function of the source"),
                "Move the rows that only this database has to another table, retry the transaction with "
                "apply_adm.execute_error, and put them back.");
}

}  // namespace

void refuse_to_lose_data(const AlterTableStmt& statement, const format::DdlRecord& record) {
  const Oid table = pg::call([&] { return RangeVarGetRelid(statement.relation, NoLock, true); });
  if (!OidIsValid(table)) return;
  if (record.replaced_rows || (!record.local_conversions.empty() && !record.is_users_text)) {
    refuse_to_lose_rows(table, record);
  }
  if (record.resent_columns.empty() || record.is_users_text) return;
  for (const Oid id : descendants_of(table, AccessShareLock)) refuse_to_lose_columns(id, record.resent_columns);
}

bool NewValues::may_come_from(Node* command) {
  return IsA(command, AlterTableStmt) && as<AlterTableStmt>(command)->objtype == OBJECT_TABLE &&
         std::ranges::any_of(pg::items<AlterTableCmd>(as<AlterTableStmt>(command)->cmds),
                             [](const AlterTableCmd* step) {
                               return step->subtype == AT_AddColumn || step->subtype == AT_AlterColumnType ||
                                      step->subtype == AT_SetLogged;
                             });
}

NewValues::NewValues(AlterTableStmt* statement, const char* text) {
  const LOCKMODE lock = pg::call([&] { return AlterTableGetLockLevel(statement->cmds); });
  const Oid table = pg::call([&] { return AlterTableLookupRelation(statement, lock); });
  if (!OidIsValid(table)) return;
  const auto steps = pg::items<AlterTableCmd>(statement->cmds);
  const auto is_free = [&](std::string_view column) {
    return number_of(table, std::string(column)) == InvalidAttrNumber ||
           std::ranges::any_of(steps, [&](const AlterTableCmd* step) {
             return step->subtype == AT_DropColumn && column == step->name;
           });
  };
  for (const AlterTableCmd* step : steps) {
    if (step->subtype == AT_AlterColumnType) {
      converted_.push_back(ColumnExpression::of_conversion(table, *step, text));
    } else if (step->subtype == AT_AddColumn && is_free(as<ColumnDef>(step->def)->colname)) {
      added_.push_back(ColumnExpression::of_new_column(*as<ColumnDef>(step->def), text));
    }
  }
  const std::vector<Oid> tables =
      added_.empty() && converted_.empty() ? std::vector{table} : descendants_of(table, lock);
  for (const Oid id : tables) {
    if (pg::call([&] { return get_rel_relkind(id); }) == RELKIND_RELATION) heaps_.push_back(heap_of(id));
  }
  delete_rows_without_key(statement, tables);
}

NewValues::Heap NewValues::heap_of(Oid table) {
  Heap heap{};
  with_table(table, [&](Relation open) { heap = {table, open->rd_rel->relfilenode, RelationIsPermanent(open)}; });
  return heap;
}

std::vector<ColumnExpression> NewValues::doubtful_columns(bool with_added) const {
  std::vector<ColumnExpression> columns;
  std::ranges::copy_if(converted_, std::back_inserter(columns), &ColumnExpression::may_differ);
  if (with_added) std::ranges::copy_if(added_, std::back_inserter(columns), &ColumnExpression::may_differ);
  return columns;
}

// The old rows are gone once the statement has run, so this must foresee whether it will rewrite the table.
void NewValues::delete_rows_without_key(AlterTableStmt* statement, std::span<const Oid> tables) {
  const auto has_step = [&](AlterTableType kind) { return step_of(as<Node>(statement), kind) != nullptr; };
  const std::vector<ColumnExpression> columns =
      doubtful_columns(!converted_.empty() || std::ranges::any_of(added_, &ColumnExpression::is_for_each_row) ||
                       has_step(AT_SetAccessMethod));
  if (columns.empty() || has_step(AT_SetUnLogged)) return;
  const auto referred = std::ranges::find_if(
      converted_, [&](const ColumnExpression& each) { return queries::is_referred_to(tables, each.column); });
  const bool acts_locally = std::ranges::any_of(columns, &ColumnExpression::acts_locally);
  for (Heap& heap : heaps_) {
    with_table(heap.id, [&](Relation table) {
      const bool keeps_key =
          key_of(table) != nullptr &&
          std::ranges::none_of(columns, [&](const ColumnExpression& each) { return is_in_key(table, each.column); }) &&
          std::ranges::none_of(pg::items<AlterTableCmd>(statement->cmds),
                               [&](const AlterTableCmd* step) { return may_remove_key(*step, table, tables.front()); });
      if ((keeps_key && !acts_locally) || !has_captured_rows(table)) return;
      if (referred != converted_.end() && acts_locally) refuse_referred_column(referred->column);
      heap.is_reloaded = referred != converted_.end();
      heap.is_deleted = !heap.is_reloaded;
      if (heap.is_deleted) log_rows(table, Command::Delete, {});
    });
  }
}

void NewValues::log_deleted_rows(Command command) const {
  for (const Heap& heap : heaps_) {
    if (heap.is_deleted) with_table(heap.id, [&](Relation table) { log_rows(table, command, {}); });
  }
}

void NewValues::with_rows_in_place(const std::function<void()>& body) const {
  log_deleted_rows(Command::Insert);
  body();
  log_deleted_rows(Command::Delete);
}

void NewValues::add_to(format::DdlRecord& record) const {
  std::set<std::string> columns;
  bool replaces_rows = false;
  for (const Heap& heap : heaps_) {
    with_table(heap.id, [&](Relation table) {
      columns.merge(stored_columns(table));
      replaces_rows |= heap.is_logged && std::ranges::count(commands_after(heap, table), Command::Insert) > 0 &&
                       pg::call([&] { return RelationGetNumberOfBlocks(table); }) > 0;
    });
  }
  if (replaces_rows) record.resent_columns.assign(columns.begin(), columns.end());
  if (std::ranges::any_of(heaps_, &Heap::is_reloaded)) {
    record.replaced_rows = 0;
    for (const Heap& heap : heaps_) *record.replaced_rows += count_rows(heap.id);
  }
  for (const ColumnExpression& expression : doubtful_columns(true)) {
    std::ranges::copy(expression.settings, std::back_inserter(record.settings));
  }
  for (const ColumnExpression& expression : converted_) {
    if (expression.calls_temporary_function) record.local_conversions.push_back(expression.column);
  }
  // A table that was rewritten has no one value, and its rows are sent instead.
  if (heaps_.empty() || is_rewritten(heaps_.front())) return;
  with_table(heaps_.front().id, [&](Relation table) {
    for (const ColumnExpression& expression : added_) {
      if (!expression.may_differ || expression.is_for_each_row) continue;
      record.backfills.emplace_back(expression.column,
                                    missing_literal(table, number_of(RelationGetRelid(table), expression.column)));
    }
  });
}

// A key is not among them: if that changes, the rows are sent whole.
std::vector<ColumnExpression> NewValues::changed_columns(const Heap& before, Relation table) const {
  std::vector<ColumnExpression> columns = doubtful_columns(is_rewritten(before));
  std::erase_if(columns, [&](const ColumnExpression& each) { return is_in_key(table, each.column); });
  return columns;
}

std::vector<Command> NewValues::commands_after(const Heap& before, Relation table) const {
  if (before.is_deleted) return {Command::Insert};
  if (before.is_reloaded) return {Command::Truncate, Command::Insert};
  if ((before.is_logged && doubtful_columns(is_rewritten(before)).empty()) || !has_captured_rows(table)) return {};
  // What a destination has of a table that was unlogged is out of date.
  if (!before.is_logged) return {Command::Truncate, Command::Insert};
  const auto collides = [&](const ColumnExpression& each) { return may_collide(table, each); };
  if (key_of(table) != nullptr && std::ranges::none_of(changed_columns(before, table), collides)) {
    return {Command::Update};
  }
  return {Command::Delete, Command::Insert};
}

void NewValues::send_other_rows() const {
  for (const Heap& heap : heaps_) {
    if (heap.is_deleted) continue;
    with_table(heap.id, [&](Relation table) {
      std::set<AttrNumber> changed;
      for (const ColumnExpression& each : changed_columns(heap, table)) changed.insert(number_of(heap.id, each.column));
      for (const Command command : commands_after(heap, table)) log_rows(table, command, changed);
    });
  }
}

}  // namespace streams::ddl
