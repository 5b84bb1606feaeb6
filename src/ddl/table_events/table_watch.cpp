#include "pg/server.h"

#include "ddl/table_events/table_watch.h"

#include "ddl/queries.h"
#include "ddl/renames.h"
#include "pg/catalog_access.h"

extern "C" {
#include "parser/parse_type.h"
}

namespace streams::ddl {
namespace {

using pg::as;

TableWatch* current_watch = nullptr;

Oid lock_own_table(const RangeVar* name) {
  return pg::call([&] {
    return RangeVarGetRelidExtended(name, AccessExclusiveLock, RVR_MISSING_OK, RangeVarCallbackOwnsRelation, nullptr);
  });
}

// Whether a step of ALTER COLUMN TYPE does more than cast its column.
bool has_own_expression(const AlterTableCmd& step) {
  Node* expression = as<ColumnDef>(step.def)->raw_default;
  if (expression == nullptr) return false;
  // A cast to another type than the column's new one may lose something on the way.
  if (IsA(expression, TypeCast) && pg::call([&] {
        const TypeName* cast = as<TypeCast>(expression)->typeName;
        const TypeName* wanted = as<ColumnDef>(step.def)->typeName;
        return equal(cast->names, wanted->names) && (cast->typmods == NIL || equal(cast->typmods, wanted->typmods));
      })) {
    expression = as<TypeCast>(expression)->arg;
  }
  void* last = IsA(expression, ColumnRef) ? llast(as<ColumnRef>(expression)->fields) : nullptr;
  return last == nullptr || !IsA(last, String) || std::string_view(strVal(last)) != step.name;
}

bool has_dropped_column(Oid relation) {
  return pg::call([&] {
    Relation open = relation_open(relation, NoLock);
    bool has_any = false;
    for (int i = 0; i < RelationGetNumberOfAttributes(open); ++i) {
      has_any = has_any || TupleDescAttr(RelationGetDescr(open), i)->attisdropped;
    }
    relation_close(open, NoLock);
    return has_any;
  });
}

}  // namespace

TableWatch::TableWatch(Node* command)
    : command_(command), outer_(std::exchange(current_watch, this)), reports_(Scn{GetXLogInsertRecPtr()}) {}

TableWatch::~TableWatch() { current_watch = outer_; }

// This hook is the only way to learn which tables CASCADE and DROP OWNED reach.
void TableWatch::on_object_access(ObjectAccessType access, Oid catalog, Oid object, int column, void* argument) {
  if (current_watch == nullptr || catalog != RelationRelationId || creating_extension) return;
  pg::entry([&] {
    auto& tables = current_watch->tables_;
    if (access == OAT_POST_CREATE && column == 0 && !IsA(current_watch->command_, CreateTableAsStmt)) tables[object];
    if (access != OAT_DROP || (as<ObjectAccessDrop>(argument)->dropflags & PERFORM_DELETION_INTERNAL) != 0) return;
    current_watch->watch(object);
    if (column == 0 && tables.contains(object)) tables[object].had_rows = may_have_rows(object);
  });
}

void TableWatch::watch(Oid table) {
  if (tables_.contains(table)) return;
  if (std::optional<TableState> state = state_of(table)) tables_[table].before = std::move(state);
}

void TableWatch::watch_altered(AlterTableStmt& statement) {
  const Oid table =
      pg::call([&] { return AlterTableLookupRelation(&statement, AlterTableGetLockLevel(statement.cmds)); });
  if (!OidIsValid(table)) return;
  if (statement.objtype == OBJECT_TYPE) {
    if (step_of(command_, AT_AddColumn) == nullptr) return;
    if (step_of(command_, AT_DropColumn) == nullptr && !has_dropped_column(table)) return;
    refilled_type_ = pg::call([&] { return get_rel_type_id(table); });
    return;
  }
  if (statement.objtype != OBJECT_TABLE) return;
  for (const AlterTableCmd* step : pg::items<AlterTableCmd>(statement.cmds)) {
    if (step->subtype == AT_AlterColumnType && has_own_expression(*step)) recomputed_.insert(step->name);
    if (step->def == nullptr || !IsA(step->def, PartitionCmd)) continue;
    const Oid partition = pg::call([&] { return RangeVarGetRelid(as<PartitionCmd>(step->def)->name, NoLock, true); });
    watch(partition);
    if (step->subtype != AT_DetachPartitionFinalize || !tables_.contains(partition)) return;
    // One whose detaching was interrupted already has a lineage without its parent.
    std::vector<format::TableName>& names = tables_[partition].before->subject.names;
    const std::vector<format::TableName> above = subject_of_relation(table)->names;
    names.resize(1);
    names.insert(names.end(), above.begin(), above.end());
    return;
  }
  for (const Oid member : tree_of(table)) watch(member);
}

void TableWatch::watch_renamed(const RenameStmt& statement) {
  if (statement.renameType == OBJECT_SCHEMA) {
    const Oid schema = pg::call([&] { return get_namespace_oid(statement.subname, true); });
    for (const Place* place : pg::items<Place>(pg::call([&] { return tables_in_schema(schema); }))) {
      watch(place->table);
    }
  } else if (statement.renameType == OBJECT_TABLE) {
    watch(lock_own_table(statement.relation));
  } else if (statement.renameType == OBJECT_INDEX) {
    // ALTER INDEX renames a table too.
    watch(pg::call([&] { return RangeVarGetRelid(statement.relation, NoLock, true); }));
  } else if (statement.renameType == OBJECT_COLUMN || statement.renameType == OBJECT_ATTRIBUTE) {
    for (const Oid member : tree_of(lock_own_table(statement.relation))) watch(member);
  }
}

void TableWatch::begin(const char* text) {
  if (IsA(command_, AlterTableStmt)) {
    watch_altered(*as<AlterTableStmt>(command_));
  } else if (IsA(command_, RenameStmt)) {
    watch_renamed(*as<RenameStmt>(command_));
  } else if (IsA(command_, AlterObjectSchemaStmt) && as<AlterObjectSchemaStmt>(command_)->objectType == OBJECT_TABLE) {
    watch(lock_own_table(as<AlterObjectSchemaStmt>(command_)->relation));
  } else if (IsA(command_, CreateTableAsStmt) && as<CreateTableAsStmt>(command_)->objtype == OBJECT_TABLE) {
    // The event of a table that is filled as it is created must precede its rows.
    for (const Subject& table : subjects_of(command_, text)) reports_.creation(table);
  }
}

void TableWatch::finish() {
  // The statement may have dropped the extension.
  if (!pg::has_own_table(kEventJournal)) return;
  report_tables();
  report_type();
}

void TableWatch::report_tables() {
  std::vector<const Transition*> moved;
  for (auto& [id, table] : tables_) {
    table.after = state_of(id);
    if (!table.changes_place()) {
      reports_.contents(*table.before, *table.after, recomputed_);
    } else if (table.before || table.after) {
      moved.push_back(&table);
    }
  }
  // A table leaves after its partitions, and arrives before them.
  std::ranges::stable_sort(moved, {}, [](const Transition* table) {
    return (table->before ? table->before : table->after)->subject.names.size();
  });
  std::for_each(moved.rbegin(), moved.rend(), [&](const Transition* table) {
    if (table->before) reports_.departure(*table);
  });
  for (const Transition* table : moved) {
    if (table->after) reports_.arrival(*table);
  }
}

void TableWatch::report_type() {
  if (OidIsValid(refilled_type_)) reports_.replaced_attribute(refilled_type_);
  if (!IsA(command_, AlterEnumStmt) || as<AlterEnumStmt>(command_)->oldVal == nullptr) return;
  const AlterEnumStmt& rename = *as<AlterEnumStmt>(command_);
  const Oid type = pg::call([&] { return typenameTypeId(nullptr, makeTypeNameFromNameList(rename.typeName)); });
  reports_.renamed_label(type, rename.oldVal, rename.newVal);
}

}  // namespace streams::ddl
