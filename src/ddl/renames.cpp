#include "pg/server.h"

#include "ddl/renames.h"

#include "ddl/queries.h"
#include "ddl/former_names.h"
#include "ddl/journal.h"
#include "ddl/settings.h"

namespace streams::ddl {
namespace {

using format::TableName;
using pg::as;

std::optional<TableName> new_name_of(Node* command, const Subject& subject) {
  if (IsA(command, AlterObjectSchemaStmt)) {
    return TableName{as<AlterObjectSchemaStmt>(command)->newschema, subject.object.name};
  }
  if (!IsA(command, RenameStmt)) return {};
  const RenameStmt& rename = *as<RenameStmt>(command);
  if (rename.renameType == OBJECT_SCHEMA) return TableName{rename.newname, ""};
  if (subject.is_table() && rename.subname == nullptr) return TableName{subject.object.schema, rename.newname};
  return {};
}

void warn_of_crossing(const Subject& before, const TableName& new_name) {
  Subject after = before;
  after.names.front() = {new_name.schema, before.names.front().name.empty() ? "" : new_name.name};
  if (!queries::is_ddl_captured(after)) return;
  pg::report(WARNING, cat(label_of(new_name), " comes under a DDL rule, but its definition and rows are not sent"),
             "streams_adm.resync_table creates and copies a table. Create any other object at each destination.");
}

std::string quoted_name(const TableName& name) { return cat(pg::quoted(name.schema), ".", pg::quoted(name.name)); }

// A destination that has not heard of the table could not attach it, so it first gets an empty one like the parent.
void introduce_partition(Subject partition, const Subject& parent) {
  pg::report(WARNING,
             cat(partition.object,
                 " comes under a DDL rule, but its rows and its own indexes, constraints and triggers are not sent"),
             "If it has rows, its parent is out of step at each destination until streams_adm.resync_table copies it.");
  if (partition.relation_kind != RELKIND_RELATION) return;
  partition.names.insert(partition.names.end(), parent.names.begin(), parent.names.end());
  partition.former_names = parent.former_names;
  format::DdlRecord record = record_of_session();
  record.command_type = "CREATE TABLE";
  record.object_type = "TABLE";
  record.object = partition.object;
  record.text = cat("CREATE TABLE IF NOT EXISTS ", quoted_name(partition.object), " (LIKE ", quoted_name(parent.object),
                    " INCLUDING DEFAULTS INCLUDING CONSTRAINTS INCLUDING GENERATED)");
  log_statement(partition, record);
}

std::optional<Subject> partition_in(const AlterTableCmd* step) {
  if (step == nullptr) return {};
  return subject_of_relation(
      pg::call([&] { return RangeVarGetRelid(as<PartitionCmd>(step->def)->name, NoLock, true); }));
}

}  // namespace

AlterTableCmd* step_of(Node* command, AlterTableType kind) {
  if (!IsA(command, AlterTableStmt)) return nullptr;
  const auto steps = pg::items<AlterTableCmd>(as<AlterTableStmt>(command)->cmds);
  const auto found = std::ranges::find(steps, kind, &AlterTableCmd::subtype);
  return found != steps.end() ? *found : nullptr;
}

TableName prepare_rename(Node* command, const Subject& subject, bool travels, Effects& effects) {
  if (const auto attached = partition_in(step_of(command, AT_AttachPartition)); attached && attached->is_table()) {
    effects.add_moved_table(attached->table);
    if (travels && !queries::is_ddl_captured(*attached)) introduce_partition(*attached, subject);
  }
  const AlterTableCmd* detach = step_of(command, AT_DetachPartition);
  if (const auto detached = partition_in(detach ? detach : step_of(command, AT_DetachPartitionFinalize));
      detached && travels) {
    for (const auto* names : {&subject.names, &subject.former_names}) {
      for (const TableName& name : *names) queries::add_former_name(detached->table, name);
    }
    return detached->object;
  }

  const std::optional<TableName> new_name = new_name_of(command, subject);
  if (!new_name) return {};
  if (subject.is_table()) effects.add_moved_table(subject.table);
  const bool is_schema = subject.address.classId == NamespaceRelationId;
  if (!travels) {
    warn_of_crossing(subject, *new_name);
  } else if (subject.is_table()) {
    queries::add_former_name(subject.table, subject.object);
  } else if (is_schema) {
    queries::add_former_schema_name(subject.address.objectId, subject.object.schema);
  }
  if (is_schema) queries::follow_schema_rename(subject.object.schema, new_name->schema);
  return travels && (subject.is_table() || is_schema) ? *new_name : TableName{};
}

}  // namespace streams::ddl
