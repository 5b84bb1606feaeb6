#include "pg/server.h"

#include "ddl/new_values.h"

#include "ddl/catalog.h"
#include "ddl/journal.h"
#include "pg/names.h"

namespace streams::ddl {
namespace {

using core::Command;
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

// Null for a column that existing rows do not get from a default.
Node* default_of(Relation table, AttrNumber number) {
  if (TupleDescAttr(RelationGetDescr(table), number - 1)->attgenerated != '\0') return nullptr;
  return pg::call([&] { return build_column_default(table, number); });
}

// What the rows that are older than the column have in it.
std::string missing_literal(Relation table, AttrNumber number) {
  std::string literal = "NULL";
  pg::run_as(GetUserId(), [&] {
    pg::set_in_scope("datestyle", "ISO");
    pg::set_in_scope("extra_float_digits", "3");
    bool is_null = true;
    const Datum value = pg::call([&] { return getmissingattr(RelationGetDescr(table), number, &is_null); });
    if (is_null) return;
    const char* text = pg::text_of(value, TupleDescAttr(RelationGetDescr(table), number - 1)->atttypid);
    literal = pg::call([&] { return quote_literal_cstr(text); });
  });
  return literal;
}

bool overlaps(const Bitmapset* attributes, const std::set<AttrNumber>& columns) {
  return std::ranges::any_of(columns, [&](AttrNumber number) {
    return bms_is_member(number - FirstLowInvalidHeapAttributeNumber, attributes);
  });
}

// The gentlest changes that leave the destination with these rows, whatever it has put into the columns.
std::vector<Command> commands_for(Relation table, std::set<AttrNumber> columns) {
  const auto indexed = [&](IndexAttrBitmapKind kind) {
    return pg::call([&] { return RelationGetIndexAttrBitmap(table, kind); });
  };
  const bool is_full = table->rd_rel->relreplident == REPLICA_IDENTITY_FULL;
  const Bitmapset* key = indexed(is_full ? INDEX_ATTR_BITMAP_PRIMARY_KEY : INDEX_ATTR_BITMAP_IDENTITY_KEY);
  if (key == nullptr || overlaps(key, columns)) return {Command::Truncate, Command::Insert};
  // Updates could meet the destination's own values in a unique index, unless they are UUIDs.
  std::erase_if(columns,
                [&](AttrNumber n) { return TupleDescAttr(RelationGetDescr(table), n - 1)->atttypid == UUIDOID; });
  if (overlaps(indexed(INDEX_ATTR_BITMAP_KEY), columns)) return {Command::Delete, Command::Insert};
  return {Command::Update};
}

bool is_empty(Relation table) {
  return pg::call([&] { return RelationGetNumberOfBlocks(table); }) == 0;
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

}  // namespace

void refuse_to_lose_rows(const AlterTableStmt& statement, std::uint64_t source_rows) {
  const Oid table = pg::call([&] { return RangeVarGetRelid(statement.relation, NoLock, true); });
  if (!OidIsValid(table)) return;
  const List* tables = pg::call([&] { return find_all_inheritors(table, AccessShareLock, nullptr); });
  std::uint64_t rows = 0;
  for (int i = 0; i < list_length(tables); ++i) rows += count_rows(list_nth_oid(tables, i));
  if (rows <= source_rows) return;
  throw Failure(
      sqlstate::kNotReady,
      cat("ALTER TABLE would lose rows of ", pg::name_of_table(table), ": no key can carry its new values, so ",
          "the source's ", source_rows, " rows would replace the ", rows, " here"),
      "Move the rows that only this database has to another table, retry the transaction with "
      "apply_adm.execute_error, and put them back.");
}

bool sets_default(const AlterTableStmt& statement, std::string_view column) {
  return std::ranges::any_of(pg::items<AlterTableCmd>(statement.cmds), [&](const AlterTableCmd* step) {
    return step->subtype == AT_ColumnDefault && column == step->name;
  });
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
  for (const AlterTableCmd* step : pg::items<AlterTableCmd>(statement->cmds)) {
    if (step->subtype == AT_AlterColumnType) note_conversion(table, *step, text);
    if (step->subtype != AT_AddColumn) continue;
    const char* column = as<ColumnDef>(step->def)->colname;
    if (!step->missing_ok || number_of(table, column) == InvalidAttrNumber) added_.emplace_back(column);
  }
  // A default that is replaced at once cannot be looked at afterwards.
  for (const std::string& column : added_) {
    if (sets_default(*statement, column)) converted_.push_back(column);
  }
  const bool recurses = !added_.empty() || !converted_.empty();
  const List* tables =
      pg::call([&] { return recurses ? find_all_inheritors(table, lock, nullptr) : lappend_oid(NIL, table); });
  for (int i = 0; i < list_length(tables); ++i) {
    const Oid id = list_nth_oid(tables, i);
    if (pg::call([&] { return get_rel_relkind(id); }) == RELKIND_RELATION) heaps_.push_back(heap_of(id));
  }
}

NewValues::Heap NewValues::heap_of(Oid table) {
  Heap heap{};
  with_table(table, [&](Relation open) { heap = {table, open->rd_rel->relfilenode, RelationIsPermanent(open)}; });
  return heap;
}

// A plain cast depends only on settings, which travel.
void NewValues::note_conversion(Oid table, const AlterTableCmd& step, const char* text) {
  const Node* conversion = as<ColumnDef>(step.def)->raw_default;
  if (conversion == nullptr) return;
  const bool is_mutable = pg::call([&] {
    Relation open = relation_open(table, NoLock);
    ParseState* state = make_parsestate(nullptr);
    state->p_sourcetext = text;
    addNSItemToQuery(state, addRangeTableEntryForRelation(state, open, AccessShareLock, nullptr, false, true), false,
                     true, true);
    Node* expression = transformExpr(state, pg::copy_of(conversion), EXPR_KIND_ALTER_COL_TRANSFORM);
    relation_close(open, NoLock);
    return contain_mutable_functions(expression);
  });
  if (is_mutable) converted_.emplace_back(step.name);
}

// A table that was rewritten has no such value, and its rows are sent instead.
core::DdlRecord::Pairs NewValues::backfills() const {
  core::DdlRecord::Pairs values;
  const auto kept = std::ranges::find_if(heaps_, [](const Heap& heap) { return heap_of(heap.id).file == heap.file; });
  if (kept == heaps_.end()) return values;
  with_table(kept->id, [&](Relation table) {
    for (const std::string& column : added_) {
      const AttrNumber number = number_of(kept->id, column);
      if (number > 0 && (default_of(table, number) != nullptr || std::ranges::count(converted_, column) > 0))
        values.emplace_back(column, missing_literal(table, number));
    }
  });
  return values;
}

std::set<AttrNumber> NewValues::unrepeatable_columns(Relation table) const {
  std::set<AttrNumber> numbers;
  for (const std::string& column : converted_) numbers.insert(number_of(RelationGetRelid(table), column));
  for (const std::string& column : added_) {
    const AttrNumber number = number_of(RelationGetRelid(table), column);
    Node* value = number > 0 ? default_of(table, number) : nullptr;
    if (pg::call([&] { return contain_mutable_functions(value); })) numbers.insert(number);
  }
  numbers.erase(InvalidAttrNumber);
  return numbers;
}

std::vector<Command> NewValues::commands_for_rows(const Heap& before) const {
  const Heap after = heap_of(before.id);
  if (after.file == before.file || !after.is_logged || !are_rows_captured(*subject_of_relation(before.id))) return {};
  if (!before.is_logged) return {Command::Truncate, Command::Insert};
  std::vector<Command> commands;
  with_table(before.id, [&](Relation table) {
    const std::set<AttrNumber> columns = unrepeatable_columns(table);
    if (!columns.empty() && !is_empty(table)) commands = commands_for(table, columns);
  });
  return commands;
}

// What a destination has in a table that was unlogged is out of date, and meant to go.
std::optional<std::uint64_t> NewValues::replaced_rows() const {
  const auto is_replaced = [&](const Heap& heap) {
    return heap.is_logged && std::ranges::count(commands_for_rows(heap), Command::Truncate) > 0;
  };
  if (std::ranges::none_of(heaps_, is_replaced)) return {};
  std::uint64_t rows = 0;
  for (const Heap& heap : heaps_) rows += count_rows(heap.id);
  return rows;
}

void NewValues::send_rows() const {
  for (const Heap& heap : heaps_) {
    for (const Command command : commands_for_rows(heap)) {
      with_table(heap.id, [&](Relation table) { log_rows(table, command, unrepeatable_columns(table)); });
    }
  }
}

}  // namespace streams::ddl
